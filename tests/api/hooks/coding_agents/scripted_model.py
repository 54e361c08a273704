"""Stands in for the three models' services. It asks for each tool in turn, and then stops."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, steps):
        """A step is the end of a tool's name, and its arguments."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.steps, self.requests = list(steps), []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def next_call(self, tools):
        """An agent also asks for titles and the like, with no tools."""
        for name in tools if self.steps else ():
            if name.endswith(self.steps[0][0]):
                return name, self.steps.pop(0)[1], f"call_{len(self.steps)}"
        return None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        path = self.path.partition("?")[0]
        answer = {"messages": _claude, "responses": _codex}.get(path.rpartition("/")[2], _gemini)
        events = answer(request, self.server.next_call)
        body = "".join(
            (f"event: {it['type']}\n" if "type" in it else "") + f"data: {json.dumps(it)}\n\n"
            for it in events
        ).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _claude(request, next_call):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if call := next_call([it["name"] for it in request.get("tools", ())]):
        block = {"type": "tool_use", "id": call[2], "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{call and call[2]}", "role": "assistant", "content": [], "usage": usage}
    ending = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": message | {"model": request["model"]}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]


def _codex(request, next_call):
    spaces = {
        tool.get("name", ""): {"namespace": it["name"]} if tool is not it else {}
        for it in request.get("tools", ())
        for tool in it.get("tools", [it])
    }
    text = [{"type": "output_text", "text": "Done."}]
    item = {"type": "message", "role": "assistant", "content": text}
    if call := next_call(spaces):
        item = {"type": "function_call", "name": call[0], "call_id": call[2], **spaces[call[0]]}
        item["arguments"] = json.dumps(call[1])
    return [
        {"type": "response.created", "response": {"id": "response"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "response"}},
    ]


def _gemini(request, next_call):
    groups = (it.get("functionDeclarations", ()) for it in request.get("tools", ()))
    call = next_call([it["name"] for group in groups for it in group])
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Done."}
    content = {"role": "model", "parts": [part]}
    return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]
