"""Hands one build's idle workers to the next, since starting one costs more than a small build."""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

from clipkiln.engine.worker import pool

_MOST_KEPT = 2
_kept = []
_starter = ThreadPoolExecutor(1)  # a worker ends with the thread that started it


def _surroundings():
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    return os.getcwd(), list(sys.path), environment


def _take_context(channel, context):
    channel.context = pickle.loads(context)


class WarmWorker(pool._Worker):
    """One that has run a user's own class, or was stopped during a call, is not kept."""

    def __new__(cls, context):
        while _kept and b"_target_" not in context:
            worker = _kept.pop()
            if worker.surroundings == _surroundings() and worker._process.poll() is None:
                return worker
            super(cls, worker).stop()
        return super().__new__(cls)

    def __init__(self, context):
        if hasattr(self, "surroundings"):
            self.call(_take_context, (context,), print, 60)
        else:
            _starter.submit(super().__init__, context).result()
            self.surroundings = _surroundings()
        self.reusable, self.idle = b"_target_" not in context, False

    def call(self, *arguments):
        self.idle = False
        result = super().call(*arguments)
        self.idle = True
        return result

    def stop(self):
        keeps, self.idle = self.reusable and self.idle and len(_kept) < _MOST_KEPT, False
        if keeps:
            _kept.append(self)
        elif self not in _kept:
            super().stop()
