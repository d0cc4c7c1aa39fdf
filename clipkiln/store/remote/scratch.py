"""Temporary folders that show whether their owner lives, so that a dead one's can be removed."""

import fcntl
import glob
import os
import shutil
import tempfile
import uuid
import weakref

_PREFIX = "clipkiln-scratch-"


class Scratch:
    def __init__(self) -> None:
        unlocked = tempfile.mkdtemp(prefix="clipkiln-")
        descriptor = os.open(unlocked, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        self.name = _PREFIX + uuid.uuid4().hex
        self.path = _path(self.name)
        os.rename(unlocked, self.path)
        self.close = weakref.finalize(self, _remove, self.path, descriptor, os.getpid())


def is_abandoned(name: str) -> bool | None:
    """Whether the folder's owner has died; None if the folder is not on this machine."""
    try:
        descriptor = os.open(_path(name), os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True


def remove_abandoned() -> None:
    for name in glob.glob(f"{_PREFIX}*", root_dir=tempfile.gettempdir()):
        if is_abandoned(name):
            shutil.rmtree(_path(name), ignore_errors=True)


def _path(name: str) -> str:
    return os.path.join(tempfile.gettempdir(), os.path.basename(name))


def _remove(path: str, descriptor: int, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
    os.close(descriptor)
