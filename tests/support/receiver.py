"""A receiver of webhooks on loopback."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

SECRET = "sixteen-bytes-or-more"


class Call(NamedTuple):
    path: str
    headers: object
    body: bytes
    status: int


class Receiver:
    def __init__(self, url):
        self.url, self.calls, self.statuses = url, [], {}
        self.closing = threading.Event()

    def taken(self, path):
        calls = [each for each in self.calls if each.path == path and each.status == 200]
        return [json.loads(each.body) for each in calls]

    def configure(self, file, **webhooks):
        entries = {
            name: {"url": f"{self.url}/{name}", "secret": SECRET} | keys
            for name, keys in webhooks.items()
        }
        draft = file.with_suffix(".draft")
        draft.touch(0o600)
        draft.write_text(json.dumps({"webhooks": entries}))
        draft.replace(file)


@contextlib.contextmanager
def receiving():
    """The path /hung never answers. `statuses` gives another than 200 for a path."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            if self.path == "/hung":
                receiver.closing.wait()
                return
            status = receiver.statuses.get(self.path, 200)
            receiver.calls.append(Call(self.path, self.headers, body, status))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        receiver = Receiver(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.closing.set()
            server.shutdown()
