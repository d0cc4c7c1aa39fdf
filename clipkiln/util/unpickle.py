"""Reads pickles of plain data, arrays and tensors, without running anything that they name."""

import io
import math
import pickle
import re
import struct
import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln.errors import BadInput

__all__ = ["loads"]

_TORCH_MAGIC = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
# What the unpickler, NumPy and torch raise on damaged data.
_DAMAGE = (
    *(pickle.UnpicklingError, struct.error, EOFError, OSError, MemoryError, ArithmeticError),
    *(AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError),
)


def loads(data: bytes) -> Any:
    """Loads a pickle or a `torch.save` file, with tensors as NumPy arrays.

    Python 2's `str` is read as bytes. Raises BadInput: `unsafe_pickle` for anything but plain
    data and arrays, and `corrupt_pickle` for damage.
    """
    try:
        if data.startswith(b"PK\x03\x04") or _TORCH_MAGIC in data[:24]:
            return _to_numpy(_torch_load(data))
        return _Unpickler(data).load()
    except BadInput:
        raise
    except _DAMAGE as error:
        detail = f"{type(error).__name__}: {error}"[:120].removesuffix(": ")
        raise BadInput(
            "corrupt_pickle", f"the pickle is damaged or cut short ({detail}). Write it again."
        ) from None


def _refused(name: str) -> BadInput:
    return BadInput(
        "unsafe_pickle",
        f"the pickle holds {name[:120]}, but only plain data, NumPy arrays of numbers or text, "
        "and tensors are read. Save it again with only those.",
    )


class _Dtype:
    """Stands in for a dtype, whose own state could pass raw bytes off as object pointers."""

    def __init__(self, code: str | bytes, *flags: object) -> None:
        code = code.decode() if isinstance(code, bytes) else code
        if not re.fullmatch(r"[biufcSU]\d{1,9}", code):
            raise _refused(f"numpy.dtype({code!r})")
        self.dtype = np.dtype(code)


def _from_buffer(
    raw: bytes, dtype: _Dtype, shape: Any, order: Any, axes: Any = None
) -> NDArray[Any]:
    flat = np.frombuffer(_bytearray(raw), dtype.dtype)
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


def _scalar(dtype: _Dtype, raw: bytes) -> Any:
    return _from_buffer(raw, dtype, (), "C")[()] if dtype.dtype.itemsize else dtype.dtype.type()


def _encode(text: str, encoding: str) -> bytes:
    if encoding not in ("latin1", "latin-1", b"latin-1"):
        raise _refused(f"_codecs.encode with {encoding!r}")
    return text.encode("latin-1")


def _bytearray(raw: Any = b"", encoding: str = "") -> bytearray:
    # The memoryview refuses a number, which would be taken as a length to allocate.
    return bytearray(_encode(raw, encoding) if encoding else memoryview(raw))


def _torch_load(data: bytes) -> Any:
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise _refused(named[1]) from None
        raise pickle.UnpicklingError("torch cannot read it") from None


def _tensor(storage: Any, offset: int, shape: Any, strides: Any, *rest: object) -> Any:
    import torch

    with warnings.catch_warnings(action="ignore"):
        flat = torch.empty(0, dtype=storage.dtype, device="cpu").set_(storage)
    return _to_numpy(flat.as_strided(shape, strides, offset))


def _to_numpy(value: Any) -> Any:
    import torch

    if isinstance(value, torch.Tensor):
        if value.numel() > max(value.untyped_storage().nbytes(), 2**24):
            raise ValueError(f"a tensor of shape {tuple(value.shape)} has too little data")
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    if isinstance(value, dict):
        return {key: _to_numpy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_to_numpy, value))
    return value


_ALLOWED: dict[str, Callable[..., Any] | None] = {
    "builtins.bytearray": _bytearray,
    "builtins.bytes": lambda: b"",
    "builtins.complex": lambda real, imaginary: complex(real, imaginary),
    "builtins.frozenset": lambda items: frozenset(items),
    "builtins.set": lambda items: set(items),
    "collections.OrderedDict": lambda items=(): OrderedDict(items),
    "_codecs.encode": _encode,
    "numpy.dtype": lambda *arguments: _Dtype(*arguments),
    "numpy.ndarray": None,  # only ever an argument of _reconstruct
    "numpy._core.multiarray._reconstruct": lambda *arguments: np.empty(0),
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _from_buffer,
    "torch.storage._load_from_bytes": _torch_load,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda array, *rest: array,
}


class _Unpickler(pickle._Unpickler):
    """Python's own unpickler, since the C one has no hook for setting an object's state."""

    stack: list[Any]

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data), encoding="bytes")

    def find_class(self, module: str, name: str) -> Any:
        current = module.replace("numpy.core.", "numpy._core.").replace("__builtin__", "builtins")
        if f"{current}.{name}" not in _ALLOWED:
            raise _refused(f"{module}.{name}")
        return _ALLOWED[f"{current}.{name}"]

    def get_extension(self, code: int) -> None:
        raise _refused(f"the extension code {code}")

    def _set_state(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, _Dtype):
            target.dtype = target.dtype.newbyteorder(state[1])
        elif isinstance(target, np.ndarray) and target.size == 0:
            shape, holder, fortran, raw = state[-4:]
            dtype = holder.dtype
            if not isinstance(raw, bytes) or len(raw) != math.prod(shape) * dtype.itemsize:
                raise ValueError("an array's data does not fill its shape")
            target.__setstate__((1, shape, dtype, fortran, raw))
        elif not isinstance(target, OrderedDict):  # whose attributes are dropped
            raise _refused(f"state for a {type(target).__name__}")

    def _read_bytearray(self: Any) -> None:
        # The inherited method allocates the declared length before it reads.
        (length,) = struct.unpack("<Q", self.read(8))
        self.stack.append(bytearray(self.read(length)))

    dispatch = pickle._Unpickler.dispatch | {
        pickle.BUILD[0]: _set_state,
        pickle.BYTEARRAY8[0]: _read_bytearray,
    }
