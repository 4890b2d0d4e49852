"""These stand-in servers show the faults that a real one won't show on demand."""

import json
import random
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tiny


class _Server(ThreadingHTTPServer):
    def __init__(self, card):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.card, self.retry_after_ms = card, 1
        self.seen, self.headers = [], set()
        # Each hook may change what it is given. `before` may also return a (status, reply).
        self.before, self.after = lambda body: None, lambda reply: None

    def answer(self, body):
        self.seen.append(body)
        if answer := self.before(body):
            return answer
        reply = self.complete(body)
        self.after(reply)
        return 200, reply


class Hosted(_Server):
    """A chat API with OpenAI's shape, which knows no rules but the protocol's own."""

    def complete(self, body):
        is_fixed = body.get("temperature") == 0 or body.get("top_p", 1) < 0.01
        penalties = body.get("presence_penalty", 0) + body.get("frequency_penalty", 0)
        seed = str([body["messages"], penalties, is_fixed or body.get("seed", random.random())])
        limit = body.get("max_tokens") or body["max_completion_tokens"]
        words = random.Random(seed).choices(tiny.WORDS, k=min(limit, 12))
        choice = {"message": {"content": " ".join(words)}}
        choice["finish_reason"] = "length" if len(words) == limit else "stop"
        return {"choices": [choice], "usage": {"completion_tokens": len(words)}}


class Faulty(_Server):
    """A completions server with vLLM's shape.

    It draws evenly among the tokens with the highest bias, and scores with the tiny model.
    """

    def __init__(self, card):
        super().__init__(card)
        self.module, self.words = tiny.model(), tiny.shared_tokenizer()

    def complete(self, body):
        bias = [body["logit_bias"].get(str(token), 0) for token in range(len(self.words))]
        likeliest = [token for token, x in enumerate(bias) if x == max(bias)]
        if body["temperature"] == 0 or body["top_k"] == 1:
            likeliest = likeliest[-1:]
        ids = random.Random(body["seed"]).choices(likeliest, k=body["max_tokens"])
        choice = {"text": self.words.decode(ids), "finish_reason": "length", "logprobs": None}
        if body.get("echo"):
            first, *rest = [*body["prompt"], *ids]
            rows = tiny.plain_logprobs(self.module, [first], rest)
            rows = (rows / body["temperature"]).log_softmax(1)
            choice["logprobs"] = {
                "token_logprobs": [None, *rows[range(len(rest)), rest].tolist()],
                "top_logprobs": [None, *({"top": x} for x in rows.amax(1).tolist())],
            }
        usage = {"prompt_tokens": len(body["prompt"]), "completion_tokens": len(ids)}
        return {"choices": [choice], "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.headers.update(self.headers.items())
        is_listed = self.server.card and self.path == "/v1/models"
        self._send(*((200, {"data": [self.server.card]}) if is_listed else (404, {})))

    def do_POST(self):
        self.server.headers.update(self.headers.items())
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._send(*self.server.answer(body))

    def _send(self, status, reply):
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        with suppress(OSError):  # The client may have given up.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Retry-After-Ms", str(self.server.retry_after_ms))
            self.send_header("Location", f"{self.server.url}/completions")
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def serving(model, kind=Faulty):
    with kind({"id": "alias", "root": model, "max_model_len": 64}) as server:
        server.socket.listen(64)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
