"""Expands the arguments of `--multirun`, written in Hydra's sweep grammar, into builds."""

import itertools
import os
from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob
from hydra.errors import HydraException

from clipkiln import files
from clipkiln.conf.composition import Config
from clipkiln.conf.groups import choices
from clipkiln.conf.request import from_arguments
from clipkiln.conf.stored import configure
from clipkiln.errors import UsageError

_MOST_BUILDS = 1000


def sweep(arguments: Sequence[str], file: str | None = None) -> list[Config]:
    """The checked settings of each combination. No two of them share an output."""
    combinations = itertools.product(*map(_alternatives, arguments))
    builds = list(itertools.islice(combinations, _MOST_BUILDS + 1))
    if len(builds) > _MOST_BUILDS:
        raise UsageError(f"The sweep has more than {_MOST_BUILDS:,} builds. Sweep fewer values.")
    configs: dict[str, Config] = {}
    for words in builds:
        config = configure(from_arguments(words, file, literal=False))
        output = config.settings.output and files.absolute(config.settings.output)
        if not output or output in configs:
            fault = f"share the output {files.redact(output)}" if output else "have no output"
            raise UsageError(
                f"The sweep's builds {fault}. Name it after what is swept, in single quotes: "
                "'output=ds${transform.size}'"
            )
        configs[output] = config
    return list(configs.values())


def _alternatives(argument: str) -> list[str]:
    key, _, text = argument.partition("=")
    try:
        (override,) = OverridesParser.create().parse_overrides([argument])
    except HydraException:
        return [argument]  # text that is no sweep, such as most awkward paths
    if not override.is_sweep_override() or os.path.exists(text):
        return [argument]
    values = []
    if isinstance(glob := override.value(), Glob):
        values = glob.filter(sorted(choices().get(key, [])))
    elif override.is_discrete_sweep():
        values = list(itertools.islice(override.sweep_string_iterator(), _MOST_BUILDS + 1))
    if not values:
        raise UsageError(f"{argument} gives no values to build. Write a,b,c or range(1,4).")
    return [f"{key}={value}" for value in values]
