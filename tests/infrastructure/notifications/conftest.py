import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


class Receiver(ThreadingHTTPServer):
    """Stands in for someone's endpoint. It answers 200 once `replies` has run out."""

    secret = SECRET

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook/t0ps3cret"
        self.calls, self.replies, self.may_answer = [], [], threading.Event()
        self.may_answer.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def settings(self, name="hook", more=""):
        return f'[notifications.to.{name}]\nurl = "{self.url}"\nsecret = "{SECRET}"\n{more}\n'

    @property
    def bodies(self):
        return [json.loads(body) for _, body in self.calls]

    @property
    def types(self):
        return [body["type"] for body in self.bodies]

    @property
    def ids(self):
        return [headers["webhook-id"] for headers, _ in self.calls]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.calls.append(({k.lower(): v for k, v in self.headers.items()}, body))
        self.server.may_answer.wait()
        status, headers = self.server.replies.pop(0) if self.server.replies else (200, {})
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receivers():
    made = Receiver(), Receiver()
    yield made
    for it in made:
        it.may_answer.set()
        it.shutdown()
        it.server_close()


@pytest.fixture
def hook(receivers):
    return receivers[0]


@pytest.fixture
def deliver(world):
    """Runs the jobs that send, once each."""

    def deliver(ledger=None):
        for job in (ledger or world.ledger).periodic_jobs:
            if job.__qualname__ == "Notifier.deliver":
                job()

    return deliver
