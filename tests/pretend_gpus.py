"""Fake CUDA tensors that have values, so that whole builds can run on GPUs that are not there.

A tensor "on a GPU" is a CPU tensor whose storage is marked with that GPU. As on a real one, an
operation on tensors of two devices fails, NumPy cannot read it, its memory runs out, and a copy to
the host that does not block holds rubbish until its stream is synchronized.
"""

import contextlib
import threading
from dataclasses import dataclass, field
from unittest import mock

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from clipkiln.models.device.choice import resolve_device

CPU = torch.device("cpu")
MEMORY = 3 * 2**28
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
_EITHER_DEVICE = (Tensor.copy_, Tensor.data.__set__, torch._has_compatible_shallow_copy_type)


@dataclass(eq=False)
class Stream:
    device: torch.device
    downloads: list = field(default_factory=list)

    def synchronize(self):
        while self.downloads:
            target, values = self.downloads.pop()
            target.copy_(values)


@dataclass(frozen=True)
class Upload:
    stream: Stream | None
    """None for the default stream."""
    device: torch.device
    overlaps: bool
    """Whether it is from pinned memory, and does not block."""


class _Current(threading.local):
    device, stream = torch.device("cuda:0"), None


def _device_of(tensor):
    return getattr(tensor.untyped_storage(), "gpu", tensor.device)


class Gpus(torch.overrides.TorchFunctionMode):
    def __init__(self, broken):
        super().__init__()
        self.broken, self.uploads, self.current = broken, [], _Current()
        self.full = set()
        """The indices of the GPUs whose memory another program has taken."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function == Tensor.device.__get__:
            return _device_of(args[0])
        if function == Tensor.is_cuda.__get__:
            return _device_of(args[0]).type == "cuda"
        if function is Tensor.pin_memory:
            (pinned := args[0].clone()).untyped_storage().pinned = True
            return pinned
        if function in (Tensor.cpu, Tensor.cuda):
            return self._to(args[0], function.__name__)
        if function is Tensor.to:
            return self._to(*args, **kwargs)
        if function in (*_EITHER_DEVICE, torch._C._nn._parse_to):
            return function(*args, **kwargs)
        device = self._common_device(function, args, kwargs)
        if device.type == "cuda" and function in (Tensor.numpy, Tensor.__array__):
            raise TypeError(f"can't convert {device} device type tensor to numpy")
        if kwargs.get("device") is not None:
            device = self._numbered(kwargs["device"])
            kwargs["device"] = CPU if device.type == "cuda" else device
        if function is torch.as_tensor and isinstance(args[0], Tensor):
            return self._to(args[0], device, kwargs.get("dtype"))
        return self._placed(function(*args, **kwargs), device)

    def _common_device(self, function, args, kwargs):
        tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, Tensor)]
        if function in (Tensor.__getitem__, Tensor.__setitem__):  # indices may be on the CPU
            indices = [id(one) for one in tree_leaves(args[1])]
            tensors = [t for t in tensors if id(t) not in indices or _device_of(t) != CPU]
        devices = {_device_of(one) for one in tensors if one.ndim or _device_of(one) != CPU}
        if len(devices) > 1:
            raise RuntimeError(f"Expected all tensors to be on the same device: {devices}")
        return next(iter(devices), CPU)

    def _numbered(self, name):
        device = torch.device(name)
        return self.current.device if device == torch.device("cuda") else device

    def _placed(self, result, device):
        if device.type == "cuda":
            if device.index in self.broken:
                raise RuntimeError(NO_KERNEL)
            for one in tree_leaves(result):
                if isinstance(one, Tensor):
                    if one.nbytes > MEMORY or device.index in self.full:
                        raise torch.OutOfMemoryError("CUDA out of memory")
                    one.untyped_storage().gpu = device
        return result

    def _to(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = (_device_of(args[0]), args[0].dtype, *args[1:])
        name, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        source = _device_of(tensor)
        target = source if name is None else self._numbered(name)
        plain = CPU if target.type == "cuda" else target
        layout = layout or torch.preserve_format
        result = tensor.to(plain, dtype, copy=copy or target != source, memory_format=layout)
        if source == CPU and target.type == "cuda":
            overlaps = non_blocking and hasattr(tensor.untyped_storage(), "pinned")
            self.uploads.append(Upload(self.current.stream, target, overlaps))
        if source.type == "cuda" and target == CPU and non_blocking:
            self.current.stream.downloads.append((result, result.clone()))
            result.fill_(77)
        return self._placed(result, target)


@contextlib.contextmanager
def pretend_gpus(count, broken=()):
    """Gives this thread and new ones `count` GPUs. No kernel runs on those in `broken`."""
    gpus, start = Gpus(broken), threading.Thread._bootstrap_inner

    def start_with_gpus(thread):
        with gpus:
            start(thread)

    cuda = {
        "is_available": lambda: True,
        "init": lambda: None,
        "is_current_stream_capturing": lambda: False,
        "device_count": lambda: count,
        "get_device_name": lambda device: "Pretend",
        "mem_get_info": lambda device: (MEMORY, MEMORY),
        "Stream": Stream,
        "set_device": lambda device: setattr(gpus.current, "device", device),
        "set_stream": lambda stream: setattr(gpus.current, "stream", stream),
        "current_stream": lambda: gpus.current.stream,
        "synchronize": lambda device: None,
        "empty_cache": lambda: None,
    }
    resolve_device.cache_clear()
    try:
        with (
            mock.patch.multiple(torch.cuda, **cuda),
            mock.patch.object(threading.Thread, "_bootstrap_inner", start_with_gpus),
            gpus,
        ):
            yield gpus
    finally:
        resolve_device.cache_clear()
