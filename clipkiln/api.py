"""Building and planning from Python."""

from typing import Any

from clipkiln.conf.merging import merged
from clipkiln.conf.request import ConfigSource, from_config, from_values
from clipkiln.conf.stored import configure
from clipkiln.dryrun.estimating import plan_build
from clipkiln.flows.launch import launch


def build(*, config: ConfigSource | None = None, **settings: Any) -> dict[str, Any]:
    """Builds or refreshes a dataset, and returns what `clipkiln build --json` prints.

    `settings` are the command line's keys, nested (`sampling={"num_frames": 8}`) or dotted
    (`**{"sampling.num_frames": 8}`). They lie over `config`: a YAML file, or the DictConfig of a
    Hydra app. Raises UsageError for wrong settings, and ClipkilnError if nothing was published.
    """
    return launch(merged(from_config(config), from_values(settings))).as_json()


def plan(
    *, config: ConfigSource | None = None, seconds: float = 40, **settings: Any
) -> dict[str, Any]:
    """Returns what `clipkiln plan --json` prints: what `build` would do with these arguments.

    Sources are tried for about `seconds`, and the rest is estimated. The dataset is not changed.
    """
    request = merged(from_config(config), from_values(settings))
    return plan_build(configure(request), seconds).as_json()
