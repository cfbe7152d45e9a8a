import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Endpoint(ThreadingHTTPServer):
    """Answers every request with `status` and `headers`, and keeps it. With no status, it hangs up instead."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status = 200
        self.headers = {}
        self.requests = []


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        if self.server.status is None:
            return
        self.send_response(self.server.status)
        for name, value in {"Content-Length": "0", **self.server.headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def make_endpoint():
    endpoints = []

    def make():
        endpoints.append(Endpoint())
        threading.Thread(target=endpoints[-1].serve_forever, args=(0.01,), daemon=True).start()
        return endpoints[-1]

    yield make
    for endpoint in endpoints:
        endpoint.shutdown()
        endpoint.server_close()


@pytest.fixture
def endpoint(make_endpoint):
    return make_endpoint()


@pytest.fixture
def dead_url():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
