"""An OpenAI-compatible server on loopback, which captions a clip by its frames' numbers."""

import base64
import contextlib
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import framecode
import numpy as np
from PIL import Image


def completion(text, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": text, **message}}
    return 200, {"choices": [choice | {"index": 0, "finish_reason": finish_reason}]}, {}


def error(status, message, headers=(), **details):
    return (
        status,
        {"error": {"message": message, **details}},
        {"retry-after-ms": "1", **dict(headers)},
    )


def describe(ids):
    return completion(f"The video shows frames {' '.join(map(str, ids))}.")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        parts = body["messages"][0]["content"]
        urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
        images = [Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))) for url in urls]
        ids = [framecode.read_index(np.asarray(image)) for image in images]
        self.server.asked.append(ids)
        self.server.last = {"path": self.path, "key": self.headers["authorization"]} | body
        self.server.headers = str(self.headers)
        status, reply, headers = self.server.reply(ids)
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in ({"content-type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def chat_server():
    """`asked` lists each request's frame numbers, and `reply` may be replaced."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.asked, server.reply = [], describe
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
