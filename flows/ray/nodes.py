"""What runs on a cluster's nodes, apart from the stages themselves."""

import importlib.metadata
import pickle
import uuid
from dataclasses import dataclass

from clipkiln import files
from clipkiln.engine.batch.workers import Workers
from clipkiln.engine.compare.screening import Screening
from clipkiln.errors import ClipkilnError
from clipkiln.flows.ray.gpus import task_gpus, use_gpus
from clipkiln.store.storage import STATE, Storage

PROBE = f"{STATE}/probe"
_ANSWER_SECONDS = 30
_open: dict[tuple[str, tuple[str, ...]], Workers] = {}


class WorkersFactory:
    """Calling it gives this process's Workers, whose processes and models serve every batch."""

    def __init__(self, screening: Screening, storage: Storage, workers: int) -> None:
        self.name = uuid.uuid4().hex
        self.storage, self._workers = storage, workers
        self._screening = pickle.dumps(screening)

    def __call__(self) -> Workers:
        gpus = task_gpus()
        if (key := (self.name, gpus)) not in _open:
            while _open:
                _open.popitem()[1].close()  # an earlier build's, or on other GPUs
            screening = pickle.loads(self._screening)
            use_gpus(gpus, screening.pipeline.settings.device)
            _open[key] = Workers(screening, self.storage, self._workers)
        return _open[key]


def device_notice(name: str) -> str | None:
    """Tries the GPUs that Ray has given this task, and returns what the user is to be told."""
    from clipkiln.models.device.choice import choose

    use_gpus(task_gpus(), name)
    return choose(name).notice


@dataclass(frozen=True)
class NodeCheck:
    """What a node must have and reach. `lacking` is run there."""

    plan: WorkersFactory
    version: str
    source: str | None
    """A source that the driver has found."""
    api_url: str

    def lacking(self) -> str | None:
        """Returns what is wrong with this node and its remedy, or None."""
        if (version := importlib.metadata.version("clipkiln")) != self.version:
            return f"has clipkiln {version}, not {self.version}. Install the same on every node."
        try:
            self.plan()
        except (ImportError, AttributeError) as error:
            return f"cannot load the config's classes ({error}). Install them on every node."
        return self._output() or self._source() or self._prefect()

    def _output(self) -> str | None:
        storage = self.plan.storage
        try:
            # A folder of the same name on the node's own disk is not the output.
            if storage.read(PROBE) == self.plan.name.encode():
                storage.write(PROBE, self.plan.name.encode())
                return None
            cause = "it holds other files there"
        except (OSError, ClipkilnError) as error:
            cause = str(error)
        return (
            f"cannot reach the output {storage} ({cause}). Use an s3:// URL, with credentials on "
            "every node, or a folder that all nodes mount at that path."
        )

    def _source(self) -> str | None:
        try:
            if self.source is None or files.exists(self.source):
                return None
            cause = "it does not exist there"
        except (OSError, ClipkilnError) as error:
            cause = str(error)
        return (
            f"cannot read {files.redact(self.source or '')} ({cause}). Give the videos by URL, or "
            "mount them at that path on every node."
        )

    def _prefect(self) -> str | None:
        import httpx

        try:
            httpx.get(f"{self.api_url}/health", timeout=_ANSWER_SECONDS)
        except httpx.ConnectError as error:
            if "CERTIFICATE" in str(error):  # it was reached; Prefect has its own TLS settings
                return None
        except httpx.TransportError:
            pass
        else:
            return None
        return (
            f"cannot reach the Prefect server at {files.redact(self.api_url)}. The one that "
            "clipkiln starts serves its own machine only: run prefect server start --host ADDRESS, "
            "and set PREFECT_API_URL to it."
        )
