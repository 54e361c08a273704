"""A loopback stand-in for a remote service. It ignores idempotency keys, so a repeat pays twice."""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from .task import Task

SETTINGS = """
[tools.tool.pay]
parameters.properties.task.type = "string"
request = {{ method = "POST", url = "http://127.0.0.1:{port}/pay/{{task}}" }}
compensate = {{ method = "POST", url = "http://127.0.0.1:{port}/refund/{{task}}" }}
"""


class Till:
    name, url = "tool", "tools://"

    def __init__(self):
        self._calls, self._numbers = [], count()
        calls = self._calls

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                calls.append(tuple(self.path.split("/")[1:]))
                self.send_response(204)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # Its callers are killed all the time.
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def new_task(self, _):
        name = f"tool-{next(self._numbers)}"
        return Task(name, self.name, "pay", {"task": name}, Counter([("paid", name)]))

    def took_effect(self, action):
        """Whether the call that is in doubt has arrived. With a result, that is the refund."""
        return ("refund" if action["result"] else "pay", action["reason"]) in self._calls

    def state(self):
        state = Counter()
        for (call, task), times in Counter(self._calls).items():
            state["paid", task] += times if call == "pay" else -times
            state["repeated", call, task] = times - 1
        return state

    def dump(self):
        return {fact: times for fact, times in self.state().items() if times}

    def facts(self, _, row):
        return Counter([("paid", json.loads(row["arguments"])["task"])])

    def close(self):
        self._server.shutdown()
        self._server.server_close()
