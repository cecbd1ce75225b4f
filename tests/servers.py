"""An OpenAI-compatible server on loopback, which says what a test tells it to."""

import contextlib
import http.server
import json
import threading
from collections import Counter

from psych_core.llm.server import Endpoint


@contextlib.contextmanager
def mock_server(tls=None):
    """Answers with `server.reply(prompt, times asked)`: an HTTP status, a status and an error, or a text and a
    finish reason. `server.refuse(body)` may give an error first, and `server.count(prompt)` gives the tokens read.
    In place of a text, a dict is the whole message. `server.usage(prompt)` adds counts, and `tls` is an SSL context.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = json.dumps(body["messages"], ensure_ascii=False)
            mock.bodies.append(body)
            mock.asked[prompt] += 1
            mock.key = self.headers["Authorization"]
            mock.last_path, mock.last_headers = self.path, self.headers
            reply = mock.refuse(body) or mock.reply(prompt, mock.asked[prompt])
            first, second = (reply, {}) if isinstance(reply, int) else reply
            failed = isinstance(first, int)
            self.send_response(first if failed else 200)
            for header in (("Content-Type", "application/json"), ("Retry-After-Ms", "1"), ("Location", self.path)):
                self.send_header(*header)
            self.end_headers()
            choices = [{"message": first if isinstance(first, dict) else {"content": first}, "finish_reason": second}]
            answer = {"choices": choices, "usage": {"prompt_tokens": mock.count(prompt)} | mock.usage(prompt)}
            self.wfile.write(json.dumps({"error": second} if failed else answer).encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.asked, mock.bodies = Counter(), []
        mock.refuse, mock.count = lambda body: None, lambda prompt: len(prompt) // 3
        mock.usage = lambda prompt: {}
        if tls:
            mock.socket = tls.wrap_socket(mock.socket, server_side=True)
        mock.endpoint = Endpoint(f"{'https' if tls else 'http'}://127.0.0.1:{mock.server_port}/v1", "mock", retries=1)
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()
