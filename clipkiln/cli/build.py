"""The commands that take a build's settings: build, plan and schedule."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Any

from cyclopts import Parameter

from clipkiln.cli.arguments import AsJson, ConfigFile, Setting
from clipkiln.errors import UsageError
from clipkiln.util.wording import printable

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def build(
    *settings: Setting,
    config: ConfigFile = None,
    as_json: AsJson = False,
    cfg: bool = False,
    multirun: Annotated[bool, Parameter(alias="-m")] = False,
) -> None:
    """Build a dataset, or refresh it.

    Args:
        cfg: Print the composed settings as YAML, and build nothing.
        multirun: Build each combination of a sweep, such as
            transform.size=128,256 'output=ds${transform.size}'.
    """
    from clipkiln.flows.server.connection import prefect_api

    if cfg:
        _print_settings(settings, config, multirun)
    elif multirun:
        _build_sweep(settings, config, as_json)
    else:
        # A first build is sure to need Prefect, which can start while we import and scan.
        with prefect_api() if _names_new_folder(settings) else contextlib.nullcontext() as connect:
            from clipkiln.conf.request import from_arguments

            _build(from_arguments(settings, config), as_json, connect)


def _names_new_folder(words: Sequence[str]) -> bool:
    outputs = (word.removeprefix("output=") for word in words if word.startswith("output="))
    return any("://" not in one and not os.path.exists(os.path.expanduser(one)) for one in outputs)


def _print_settings(words: Sequence[str], file: str | None, multirun: bool) -> None:
    from clipkiln.conf.request import from_arguments
    from clipkiln.conf.stored import configure
    from clipkiln.conf.sweeps import sweep

    configs = sweep(words, file) if multirun else [configure(from_arguments(words, file))]
    print("---\n".join(config.as_yaml() for config in configs), end="")


def _build_sweep(words: Sequence[str], file: str | None, as_json: bool) -> None:
    from clipkiln.conf.sweeps import sweep
    from clipkiln.files import redact
    from clipkiln.flows.server.connection import prefect_api

    configs = sweep(words, file)
    with prefect_api() as connect, connect():
        for config in configs:
            output = redact(str(config.settings.output))
            _build(config.request, as_json, output=output)


def _build(request: dict[str, Any], as_json: bool, connect: Any = None, **more: str) -> None:
    from clipkiln.engine.publish.exporting import ExportFailed
    from clipkiln.flows.launch import launch

    try:
        _print_summary(launch(request, connect), as_json, **more)
    except ExportFailed as failure:
        _print_summary(failure.summary, as_json, **more)
        raise


def _print_summary(summary: Any, as_json: bool, **more: str) -> None:
    print(summary, file=sys.stderr if as_json else sys.stdout, flush=True)
    if as_json:
        print(json.dumps(summary.as_json() | more), flush=True)


def plan(
    *settings: Setting, config: ConfigFile = None, as_json: AsJson = False, seconds: float = 40
) -> None:
    """Show what build would do, and write nothing.

    Args:
        seconds: About how long to spend on sources before estimating the rest.
    """
    from clipkiln.conf.request import from_arguments
    from clipkiln.conf.stored import configure
    from clipkiln.dryrun.estimating import plan_build

    result = plan_build(configure(from_arguments(settings, config)), seconds)
    print(printable(json.dumps(result.as_json(), ensure_ascii=False)) if as_json else result)


def schedule(
    *settings: Setting,
    config: ConfigFile = None,
    cron: str | None = None,
    every: str | None = None,
    timezone: str = "UTC",
    name: str | None = None,
    port: int | None = None,
) -> None:
    """Refresh a dataset on a schedule.

    Args:
        cron: When to refresh, such as "0 3 * * *".
        every: How often to refresh, such as 30s, 10m, 6h or 1d.
        timezone: The time zone of --cron, such as Europe/Paris.
        name: The deployment's name. By default it is named after the output.
        port: The port of our own server. By default 4200, or any that is free.
    """
    from clipkiln.conf.request import from_arguments
    from clipkiln.flows.schedule import serve

    if (cron is None) == (every is None):
        raise UsageError("Give either --cron or --every.")
    interval = None
    if every is not None:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", every)
        if not match or float(match[1]) * _UNITS[match[2]] < 1:
            raise UsageError(f"--every is {every!r}. Give a time such as 30s, 10m, 6h or 1d.")
        interval = timedelta(seconds=float(match[1]) * _UNITS[match[2]])
    serve(from_arguments(settings, config), cron, interval, timezone, name, port)
