"""A stand-in for a captioning server. It is no model, and knows only the demo's balls."""

import base64
import contextlib
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import numpy as np

from clipkiln.annotations.base import pixels
from clipkiln.cli.demo_data import COLOURS, MOTIONS


def describe_ball(pictures: Sequence[bytes]) -> str:
    """Names the ball's colour, and its way from the first of these JPEGs to the last."""
    frames = pixels(pictures).astype(int)
    balls = {name: np.abs(frames - rgb).max(axis=-1) < 30 for name, rgb in COLOURS.items()}
    colour = max(balls, key=lambda name: balls[name].sum())
    first, last = (np.argwhere(balls[colour][number]).mean(axis=0) for number in (0, -1))
    motion = max(MOTIONS, key=lambda name: (last - first) @ MOTIONS[name])
    return f"The video shows a {colour} ball that rolls {motion}."


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def serving(describe: Callable[[Sequence[bytes]], str]) -> Iterator[str]:
    """Answers chat completions on loopback from their pictures, and gives its `captioner.url`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            *images, _prompt = request["messages"][0]["content"]
            urls = (image["image_url"]["url"] for image in images)
            text = describe([base64.b64decode(url.partition(",")[2]) for url in urls])
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": text}}]}).encode())

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
