"""A worker process: it runs the functions that its pool sends, one after another."""

import gc
import mmap
import pickle
import sys
import traceback
from multiprocessing.connection import Connection

from clipkiln.engine.worker.channel import Channel
from clipkiln.errors import ClipkilnError
from clipkiln.util import heartbeat
from clipkiln.util.processes import die_with_parent


def _serve(parent: int, socket_descriptor: int, ring_descriptor: int) -> None:
    die_with_parent(parent)
    connection = Connection(socket_descriptor)
    gc.disable()  # unpickling the context imports most of what a worker needs
    context = pickle.loads(connection.recv())
    gc.freeze()
    gc.enable()
    channel = Channel(connection, mmap.mmap(ring_descriptor, 0), context)
    connection.send(("ready", None))
    while True:
        function, arguments, beat_seconds = connection.recv()
        heartbeat.listen(lambda: connection.send(("beat", None)), beat_seconds)
        try:
            result = function(channel, *arguments)
        except (ClipkilnError, OSError) as error:
            connection.send(("raised", error))
        except Exception:  # noqa: BLE001 - a bug, which the parent raises to stop the run
            connection.send(("raised", RuntimeError(f"In a worker:\n{traceback.format_exc()}")))
        else:
            channel.wait()
            connection.send(("result", result))


if __name__ == "__main__":
    try:
        _serve(*map(int, sys.argv[1:]))
    except (EOFError, ConnectionError):
        sys.exit(1)  # the parent is gone
