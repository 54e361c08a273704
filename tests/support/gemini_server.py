"""A loopback stand-in for the Gemini service, for the real SDK to talk to.

with GeminiServer(monkeypatch) as gemini:  # before the ledger is opened
    gemini.reply = answer({"validation_level": "blocked", "risks": [], "reasoning": "No."})
"""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "test-key-0123456789"
# Those that the service documents for `responseJsonSchema`, less the bounds that it often refuses.
_KEYWORDS = (
    "$id $defs $ref $anchor type title description enum items prefixItems anyOf oneOf properties "
    "additionalProperties required propertyOrdering"
)


@dataclass(frozen=True)
class Reply:
    body: object
    """JSON, or bytes to send as they are."""
    status: int = 200
    manner: str = "whole"
    """Or `drip` (a byte at a time, never finishing) or `hang up`."""


@dataclass(frozen=True)
class Asked:
    path: str
    headers: dict
    body: dict

    @property
    def question(self):
        return self.body["contents"][0]["parts"][0]["text"]


def answer(content, finish="STOP"):
    """A reply whose text is this string, or this value as JSON."""
    text = content if isinstance(content, str) else json.dumps(content)
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": finish}
    return Reply({"candidates": [candidate]})


def opinion(level="approved", risks=(), reasoning="Nothing to add."):
    return {"validation_level": level, "risks": list(risks), "reasoning": reasoning}


def error(status, message, retry_delay=None):
    body = {"code": status, "message": message, "status": "ERROR"}
    if retry_delay:
        kind = "type.googleapis.com/google.rpc.RetryInfo"
        body["details"] = [{"@type": kind, "retryDelay": retry_delay}]
    return Reply({"error": body}, status)


def _can_serve(schema):
    if not isinstance(schema, dict):
        return True
    if schema.keys() - set(_KEYWORDS.split()) or ("$ref" in schema and len(schema) > 1):
        return False
    inner = [schema.get("items"), schema.get("additionalProperties")]
    inner += [it for name in ("anyOf", "oneOf", "prefixItems") for it in schema.get(name, ())]
    inner += [it for name in ("properties", "$defs") for it in schema.get(name, {}).values()]
    return all(map(_can_serve, inner))


class GeminiServer:
    def __init__(self, monkeypatch):
        self.reply = answer(opinion())
        """A `Reply`, or a function from `Asked` to one."""
        self.asked = []
        self.may_answer = threading.Event()
        """Clear it to hold replies back, and set it to let them go."""
        self.may_answer.set()
        self.closing = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.stand_in = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        monkeypatch.setenv("GEMINI_API_KEY", KEY)
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", self.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("safety_ledger.infrastructure.gemini.model.PAUSES", (0.01, 0.03))

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.closing.set()
        self.may_answer.set()
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        stand_in = self.server.stand_in
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked = Asked(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        stand_in.asked.append(asked)
        stand_in.may_answer.wait()
        reply = stand_in.reply(asked) if callable(stand_in.reply) else stand_in.reply
        if not _can_serve(body["generationConfig"].get("responseJsonSchema")):
            reply = error(400, "Request contains an invalid argument.")
        if reply.manner == "hang up":
            return
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        try:
            self.send_response(reply.status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(10**6 if reply.manner == "drip" else len(data)))
            self.end_headers()
            while reply.manner == "drip" and not stand_in.closing.wait(0.05):
                self.wfile.write(b" ")
            self.wfile.write(data)
        except ConnectionError:
            pass  # The ledger gave up waiting, as it should.

    def log_message(self, *_):
        pass
