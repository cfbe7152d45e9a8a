"""What a failed TLS check says, against a server on loopback that has a certificate of its own making."""

import shutil
import ssl
import subprocess
import threading

import pytest

from alerter.notify.heartbeat import HeartbeatSettings, ping
from alerter.sinks.protocol import SinkRefusedError
from tests.sinks.conftest import Endpoint
from tests.sinks.examples import notification, sink

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")


def make_certificate(file):
    request = [
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        f"/CN={file.stem}",
    ]
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", file.with_suffix(".key"), "-out", file]
    subprocess.run(["openssl", *request, *names], check=True, capture_output=True)
    return file


@pytest.fixture
def url(tmp_path, monkeypatch):
    """Python is left with no CA certificates."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(make_certificate(tmp_path / "server.pem"), tmp_path / "server.key")
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "missing"))
    with Endpoint() as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.url.replace("http:", "https:")
        server.shutdown()


@pytest.mark.parametrize("kind", ["webhook", "slack"])
def test_with_no_ca_certificates_it_says_what_to_set_and_that_works(url, kind, tmp_path, monkeypatch):
    settings = {"url" if kind == "webhook" else "webhook_url": url}
    with pytest.raises(SinkRefusedError, match=r"finds no CA certificates; put SSL_CERT_FILE=/\S+ in alerter.env"):
        sink(kind, **settings).send(notification())
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.pem"))
    sink(kind, **settings).send(notification())


def test_the_heartbeat_says_the_same(url):
    assert "finds no CA certificates" in ping(HeartbeatSettings(url=url))


def test_an_issuer_that_is_not_among_them_is_told_apart(url, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(make_certificate(tmp_path / "other.pem")))
    with pytest.raises(SinkRefusedError, match="if your site has its own CA"):
        sink("webhook", url=url).send(notification())
