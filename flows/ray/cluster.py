"""Connects to a Ray cluster, and checks before any work that its nodes can do it."""

import contextlib
import importlib.metadata
import logging
import math
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import ray
from prefect import get_client
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from clipkiln import files
from clipkiln.conf.schema import Settings
from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.flows.ray.gpus import ALL_VISIBLE
from clipkiln.flows.ray.nodes import PROBE, NodeCheck, WorkersFactory, device_notice
from clipkiln.flows.server.connection import loopback_bypass
from clipkiln.util import telemetry
from clipkiln.util.wording import install_extra, say

_CONNECT_SECONDS = 10
_CHECK_SECONDS = 300


@contextlib.contextmanager
def connected(settings: Settings, cores: int) -> Iterator["Cluster"]:
    """Joins or starts Ray. A session that the caller has opened is used, and left open."""
    cluster = Cluster(settings)
    # Ray prints its own warnings on standard output, which is for results.
    with contextlib.redirect_stdout(sys.stderr), contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            _init(settings.runner.address or os.environ.get("RAY_ADDRESS"), cores)
        yield cluster


def _init(address: str | None, cores: int) -> None:
    options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
    if address is None:
        options |= {"num_cpus": cores, "include_dashboard": False}
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        if address not in (None, "auto", "local"):
            _knock(address)
        ray.init(address or "local", **options)
    except (OSError, RuntimeError, ValueError, RayError) as error:
        if address is None:
            raise ClipkilnError(f"Ray could not start: {error}") from None
        raise ClipkilnError(
            f"The Ray cluster at {files.redact(address)} cannot be joined ({error}). Check "
            "runner.address, or leave it out to start Ray on this machine."
        ) from None
    if on_terminate is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)  # Ray has put its own in place


def _knock(address: str) -> None:
    """Fails at once on a dead address, which Ray itself would try for many minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.port is not None:
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()


class Cluster:
    def __init__(self, settings: Settings) -> None:
        runner, cuda = settings.runner, settings.device.startswith("cuda")
        self._cpus, self._device = runner.cpus, settings.device
        self._gpus = (1.0 if cuda else 0.0) if runner.gpus is None else runner.gpus
        if cuda and not self._gpus:
            raise UsageError(f"device={settings.device} needs a GPU. Leave out runner.gpus=0.")
        if cuda and settings.device != "cuda" and int(settings.device[5:]) >= math.ceil(self._gpus):
            raise UsageError(
                f"device={settings.device} is not among a task's GPUs, which Ray chooses and "
                "numbers from 0. Set device=cuda."
            )

    @property
    def request(self) -> dict[str, Any]:
        return {"num_cpus": self._cpus, "num_gpus": self._gpus}

    @property
    def environment(self) -> dict[str, Any]:
        """The tasks' environment. It turns telemetry off, as Prefect is imported before us."""
        variables = {name: os.environ[name] for name in telemetry.OFF if name in os.environ}
        if urlsplit(_api_url()).hostname == "127.0.0.1":
            variables |= loopback_bypass()
        if not self._gpus:  # or device=auto would take one that Ray has given to another task
            variables["CUDA_VISIBLE_DEVICES"] = ""
        elif self._device != "cpu":
            variables |= ALL_VISIBLE
        return {"env_vars": variables}

    def slots(self) -> int:
        """How many tasks can run at once."""
        return sum(map(self._slots_on, _live_nodes()))

    def _slots_on(self, node: dict[str, Any]) -> int:
        has = node["Resources"]
        slots = has.get("CPU", 0) / self._cpus
        return int(min(slots, has.get("GPU", 0) / self._gpus) if self._gpus else slots)

    def check(self, plan: WorkersFactory, source: str | None) -> None:
        nodes = _live_nodes()
        if not any(map(self._slots_on, nodes)):  # Ray would wait for ever
            cpus, gpus = (max(n["Resources"].get(k, 0) for n in nodes) for k in ("CPU", "GPU"))
            raise ClipkilnError(
                f"No Ray node has what one task needs: runner.cpus={self._cpus} and "
                f"runner.gpus={self._gpus:g}. The most on a node is {cpus:g} CPUs and {gpus:g} "
                "GPUs. Ask for less, or add a node."
            )
        version = importlib.metadata.version("clipkiln")
        needs = ray.put(NodeCheck(plan, version, source, _api_url()))
        plan.storage.write(PROBE, plan.name.encode())
        try:
            answers = [(n, self._ask(n, needs)) for n in nodes if n["Resources"].get("CPU")]
            for node, answer in answers:
                if lacking := _answer(answer):
                    name = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
                    raise ClipkilnError(f"The Ray node {name} {lacking}")
        finally:
            plan.storage.delete(PROBE)
        self._check_device(nodes)

    def _check_device(self, nodes: list[dict[str, Any]]) -> None:
        """Says what `device` means in a task. Raises if it names CUDA and that does not work."""
        if self._gpus and self._device != "cpu":
            # The process is not kept, as CUDA would stay on the GPU that this task was given.
            remote = ray.remote(max_calls=1, runtime_env=self.environment, **self.request)
            task: Any = remote(device_notice)
            try:
                notice: str | None = ray.get(task.remote(self._device))
            except RayTaskError as error:
                raise ClipkilnError(f"In a Ray task, {error.cause}") from None
            except RayError:
                return  # its node has just died
            if notice:
                say(f"In a Ray task, {notice}", file=sys.stderr)
        elif self._device == "auto" and any(node["Resources"].get("GPU") for node in nodes):
            notice = "device=auto uses the CPU, as runner.gpus is 0. device=cuda asks Ray for GPUs."
            say(notice, file=sys.stderr)

    def _ask(self, node: dict[str, Any], needs: Any) -> Any:
        remedy = install_extra("ray")

        # Sent as code, so that it can run where clipkiln is not installed.
        def lacking(wrapped: list[Any]) -> Any:
            from importlib.util import find_spec

            for package in ("clipkiln", "prefect_ray"):
                if find_spec(package) is None:
                    return f"lacks {package}. {remedy}"
            return ray.get(wrapped[0]).lacking()

        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        options = {"num_cpus": 0, "scheduling_strategy": there, "runtime_env": self.environment}
        return ray.remote(lacking).options(**options).remote([needs])


def _api_url() -> str:
    return str(get_client(sync_client=True).api_url).rstrip("/")


def _live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


def _answer(asked: Any) -> Any:
    try:
        return ray.get(asked, timeout=_CHECK_SECONDS)
    except TimeoutError:
        return f"started no task in {_CHECK_SECONDS} s. Look at its logs, or remove it."
    except RayTaskError as error:
        return f"cannot load this build ({error.cause!r}). Give it the same packages as here."
    except RayError:
        return None  # it has just died, and so will get no work
