"""A Slack on loopback that enforces the documented limits and errors, and can be told to fail.

with SlackServer() as slack:
    slack.fail("ratelimited", retry_after=2)
    ...  # send to slack.webhook_url, or to slack.api_url with slack.token and slack.channel
    message = slack.wait_for(lambda message: "NaN" in message.text)
"""

import json
import math
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

WEBHOOK_PATH = "/services/T0000/B0000/loopbackWebhookSecret"
WEBHOOK_STATUSES = {
    "invalid_payload": 400,
    "invalid_blocks": 400,
    "msg_blocks_too_long": 400,
    "msg_too_long": 400,
    "no_text": 400,
    "action_prohibited": 403,
    "no_service": 404,
    "channel_not_found": 404,
    "channel_is_archived": 410,
}
SCOPES = {"chat": "chat:write", "files": "files:write"}


@dataclass
class Message:
    ts: str
    payload: dict  # as it stands after any edits
    earlier: list[dict] = field(default_factory=list)  # what it said before each edit
    arrived: float = field(default_factory=time.monotonic)

    @property
    def text(self):
        return self.payload.get("text", "")

    @property
    def blocks(self):
        return self.payload.get("blocks", [])

    @property
    def thread_ts(self):
        return self.payload.get("thread_ts")

    @property
    def broadcast(self):
        return bool(self.payload.get("reply_broadcast"))

    @property
    def shown(self):
        """All that a reader sees."""
        return "\n".join(element["text"] for element in _texts(self.blocks)) or self.text

    @property
    def live(self):
        """The mentions and links that Slack would make of it, were it to read every text in it as mrkdwn."""
        texts = [self.text, *(element["text"] for element in _texts(self.blocks))]
        pattern = r"<[@!#][^>]*>|\w+://\S+|\bwww\.\S+|@(?:here|channel|everyone)"
        return {found for text in texts for found in re.findall(pattern, text)}


@dataclass
class Upload:
    name: str
    data: bytes = b""
    thread_ts: str | None = None
    shared: bool = False


@dataclass
class Fault:
    error: str | int
    times: float
    method: str | None
    skip: int
    retry_after: float | None


class RefusalError(Exception):
    def __init__(self, error, retry_after=None):
        self.error = error
        self.retry_after = retry_after


class SlackServer:
    token = "xoxb-0000-loopback-token"
    channel = "C0123456789"
    channel_name = "#training"

    def __init__(self, *, spacing_s=0.0, port=0):
        """With `spacing_s`, a post that follows another sooner than that gets 429."""
        self.spacing_s = spacing_s
        self.scopes = set(SCOPES.values())
        self.is_member = True
        self.webhook_answer = "ok"  # set it to play one of the services that imitate Slack
        self.reply_error = None  # refuses every reply in a thread
        self.messages = []
        self.uploads = []
        self.requests = []  # the method of each, refused ones too; a webhook's is "webhook"
        self._started = int(time.time())
        self._faults = []
        self._last_post = -math.inf
        self._changed = threading.Condition()
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._server.slack = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.api_url = f"{self.url}/api/"
        self.webhook_url = self.url + WEBHOOK_PATH

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, error, *, times=1, method=None, skip=0, retry_after=None):
        """Refuse `times` requests (math.inf: until `clear_faults`), after letting `skip` through.

        `error` is one of Slack's codes, an HTTP status, "login_page" (a proxy's, with status 200), or "lost_answer"
        (the request takes effect, and the connection drops).
        """
        with self._changed:
            self._faults.append(Fault(error, times, method, skip, retry_after))

    def clear_faults(self):
        with self._changed:
            self._faults.clear()

    def wait_for(self, predicate, timeout=30):
        """The first message that satisfies `predicate`, once there is one."""
        with self._changed:
            found = self._changed.wait_for(lambda: next(filter(predicate, self.messages), None), timeout)
        assert found, f"no such message among {[message.text for message in self.messages]}"
        return found

    @property
    def parents(self):
        return [message for message in self.messages if message.thread_ts is None]

    def replies(self, parent):
        return [message for message in self.messages if message.thread_ts == parent.ts]

    def answer(self, path, headers, body):
        """The status, body and headers of the answer, or None to drop the connection."""
        method = path.removeprefix("/api/") if path.startswith("/api/") else path.split("/")[1]
        method = "webhook" if method == "services" else method
        with self._changed:
            self.requests.append(method)
            fault = self._next_fault(method)
            try:
                if fault and fault.error != "lost_answer":
                    raise RefusalError(fault.error, fault.retry_after)
                result = self._serve(method, path, headers, body)
            except RefusalError as refusal:
                return _refuse(method, path, refusal)
            self._changed.notify_all()
            return None if fault else (200, result, {})

    def _next_fault(self, method):
        for fault in self._faults:
            if fault.times > 0 and fault.method in (None, method):
                if fault.skip == 0:
                    fault.times -= 1
                    return fault
                fault.skip -= 1
        return None

    def _serve(self, method, path, headers, body):
        if method == "upload":
            self.uploads[int(path.rpartition("/")[2])].data = body
            return "OK"
        is_json = "json" in headers.get("Content-Type", "")
        payload = json.loads(body) if is_json else dict(parse_qsl(body.decode()))
        if method == "webhook":
            _require(path == WEBHOOK_PATH, "no_service")
            self._store(payload)
            return self.webhook_answer
        _require(headers.get("Authorization") == f"Bearer {self.token}", "invalid_auth")
        _require(method in self._METHODS, "unknown_method")
        _require(SCOPES[method.partition(".")[0]] in self.scopes, "missing_scope")
        return json.dumps({"ok": True, **self._METHODS[method](self, payload)})

    def _store(self, payload):
        _check(payload)
        if time.monotonic() - self._last_post < self.spacing_s:
            raise RefusalError("ratelimited", math.ceil(self.spacing_s))
        self._last_post = time.monotonic()
        self.messages.append(Message(f"{self._started}.{len(self.requests):06}", payload))
        return self.messages[-1]

    def _find(self, ts, error):
        found = [message for message in self.messages if message.ts == ts]
        _require(found, error)
        return found[0]

    def _post_message(self, payload):
        _require(payload.get("channel") in (self.channel, self.channel_name), "channel_not_found")
        _require(self.is_member, "not_in_channel")
        if "thread_ts" in payload:
            _require(not self.reply_error, self.reply_error)
            _require(not self._find(payload["thread_ts"], "cannot_reply_to_message").thread_ts, "invalid_arguments")
        return {"channel": self.channel, "ts": self._store(payload).ts}

    def _update(self, payload):
        _require(payload.get("channel") == self.channel, "channel_not_found")
        message = self._find(payload.get("ts"), "message_not_found")
        _check(payload)
        message.earlier.append(message.payload)
        message.payload = message.payload | {"parse": "client"} | payload
        return {"channel": self.channel, "ts": message.ts}

    def _begin_upload(self, payload):
        self.uploads.append(Upload(payload["filename"]))
        index = len(self.uploads) - 1
        return {"file_id": f"F{index}", "upload_url": f"{self.url}/upload/{index}"}

    def _complete_upload(self, payload):
        _require(payload.get("channel_id") == self.channel, "channel_not_found")
        (file,) = json.loads(payload["files"])
        upload = self.uploads[int(file["id"][1:])]
        upload.thread_ts, upload.shared = payload.get("thread_ts"), True
        return {"files": [file]}

    _METHODS = {
        "chat.postMessage": _post_message,
        "chat.update": _update,
        "files.getUploadURLExternal": _begin_upload,
        "files.completeUploadExternal": _complete_upload,
    }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.slack.answer(self.path, self.headers, body)
        if answer is None:
            return
        status, text, headers = answer
        self.send_response(status)
        for name, value in {"Content-Length": len(text.encode()), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _refuse(method, path, refusal):
    error = refusal.error
    headers = {} if refusal.retry_after is None else {"Retry-After": refusal.retry_after}
    if error == "login_page":
        return 200, f"<html>Sign in to reach {path}</html>", headers
    if isinstance(error, int):
        return error, f"<html>Cannot serve {path}</html>", headers
    if error == "ratelimited":
        body = "rate_limited" if method == "webhook" else json.dumps({"ok": False, "error": error})
        return 429, body, {"Retry-After": 1} | headers
    if method == "webhook":
        return WEBHOOK_STATUSES.get(error, 500), error, headers
    return 200, json.dumps({"ok": False, "error": error}), headers


def _require(condition, error):
    if not condition:
        raise RefusalError(error)


def _check(payload):
    text, blocks = payload.get("text", ""), payload.get("blocks", [])
    _require(text or blocks, "no_text")
    _require(len(text) <= 4000, "msg_too_long")
    _require(len(blocks) <= 50 and all(map(_is_valid, blocks)), "invalid_blocks")
    _require(len(text) + len(json.dumps(blocks, ensure_ascii=False)) <= 8000, "msg_blocks_too_long")


def _is_valid(block):
    lengths = [len(element["text"]) for element in _texts(block)]
    if not lengths or min(lengths) == 0:
        return block["type"] == "divider"
    match block["type"]:
        case "header":
            return block["text"]["type"] == "plain_text" and max(lengths) <= 150
        case "section":
            fields = block.get("fields", [])
            return max(lengths) <= 3000 and len(fields) <= 10 and all(len(each["text"]) <= 2000 for each in fields)
        case "context":
            return len(block["elements"]) <= 10 and max(lengths) <= 3000
        case "rich_text":
            return all(part["type"].startswith("rich_text_") and part["elements"] for part in block["elements"])
    return False


def _texts(node):
    if isinstance(node, dict) and isinstance(node.get("text"), str):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _texts(child)
