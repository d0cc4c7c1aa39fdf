"""What all models share: an identity, one lazy load for each processor, and batches."""

import contextlib
import importlib.metadata
import pickle
import threading
from abc import ABC, abstractmethod
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.typing import NDArray

from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.models.checkpoints import first_line
from clipkiln.util.caches import cache_folder
from clipkiln.util.hashing import fingerprint
from clipkiln.util.wording import install_extra

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from clipkiln.models.device import Device

# What the libraries raise for files that are damaged, or not the kind of model asked for.
_UNLOADABLE = (
    *(OSError, ValueError, RuntimeError, ImportError, LookupError, TypeError, AttributeError),
    *(AssertionError, EOFError, pickle.UnpicklingError),
)
_loading = threading.Lock()


class Model(ABC):
    """A torch model that loads on first use. Pickling it for a worker leaves out the weights."""

    serial: ClassVar[bool] = False
    """Whether two batches must never be inside one copy of it at once."""

    def __init__(self, name: str, library: str, dtype: str, trial: int | None = None) -> None:
        """`trial` is the input length that `rehearse` tries the model on."""
        self.name, self.dtype, self._trial = name, dtype, trial
        self._modules: dict[torch.device, Any] = {}
        try:
            self._versions = [importlib.metadata.version(one) for one in ("torch", library)]
        except importlib.metadata.PackageNotFoundError:
            raise UsageError(
                f"{name} needs {library}, which is not installed. {install_extra('models')}"
            ) from None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_modules": {}}

    @property
    def module(self) -> Any:
        """The loaded torch module: in a lane, the copy that is on the lane's processor."""
        from clipkiln.models.device.lanes import this_thread

        return self._modules[this_thread.processor or next(iter(self._modules))]

    @abstractmethod
    def identity(self) -> Any:
        """Returns everything that the output depends on, as JSON values, without using torch."""

    @abstractmethod
    def load(self) -> Any:
        """Loads the torch module on the CPU, in the model's dtype."""

    @abstractmethod
    def forward(self, *batch: "Tensor") -> "Tensor":
        """Runs the model on a batch that is on its device, giving a float32 row per input."""

    @abstractmethod
    def rehearse(self, device: "Device") -> None:
        """Raises if the loaded model cannot do what the settings ask."""

    def check(self, device_name: str) -> None:
        """Loads and tries a model that this machine has not run before with these settings."""
        tried = fingerprint(self.identity(), self._versions, self._trial)
        passed = cache_folder("models") / tried
        if passed.exists():
            return
        from clipkiln.models.device import Device

        with contextlib.closing(Device(device_name)) as device:
            self.ready(device)
            try:
                self.rehearse(device)
            except _UNLOADABLE as error:
                raise UsageError(
                    f"{self.name} fails on a trial input: {first_line(error)} "
                    "docs/models.md says what this kind of model must take and give."
                ) from None
        passed.touch()

    def ready(self, device: "Device") -> Any:
        """Returns the torch module, loading a copy onto each processor on first use."""
        for processor in device.processors:
            if processor not in self._modules:
                with _loading, device.alone():
                    if processor not in self._modules:
                        self._modules = self._modules | {processor: self._load_onto(processor)}
        return self._modules[device.device]

    def _load_onto(self, processor: "torch.device") -> Any:
        from safetensors import SafetensorError

        from clipkiln.models.device.lanes import lacks_memory

        try:
            return self.load().eval().to(processor)
        except (SafetensorError, MemoryError, *_UNLOADABLE) as error:
            remedy = "Check that its files are whole, and that it is this kind of model."
            if lacks_memory(error):
                remedy = "Choose a smaller model or dtype, or another device=."
            elif "trust_remote_code" in str(error):
                remedy = "If you trust that code, set trust_remote_code=true."
            raise ClipkilnError(
                f"{self.name} cannot be loaded: {first_line(error)} {remedy}"
            ) from None

    def submit(self, device: "Device", *batch: NDArray[Any]) -> "Future[Tensor]":
        self.ready(device)
        return device.submit(self.forward, *batch, serial=self.serial)

    def torch_dtype(self) -> Any:
        import torch

        return getattr(torch, self.dtype)

    def require_weights(self, missing: list[str]) -> None:
        """Raises if weights are missing, which the libraries would fill with random numbers."""
        if missing:
            raise ValueError(f"it lacks {len(missing)} of its weights, such as {min(missing)}.")
