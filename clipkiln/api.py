"""Building from Python."""

import os
from typing import Any

from clipkiln.conf.request import from_file, from_values, merged
from clipkiln.flows.launch import launch


def build(*, config: str | os.PathLike[str] | None = None, **settings: Any) -> dict[str, Any]:
    """Builds or refreshes a dataset, and returns what `clipkiln build --json` prints.

    `settings` are the command line's keys, nested (`sampling={"num_frames": 8}`) or dotted
    (`**{"sampling.num_frames": 8}`), and lie over the YAML file `config`. Raises UsageError for
    wrong settings, and ClipkilnError if nothing could be published.
    """
    return launch(merged(from_file(config) if config else {}, from_values(settings))).as_json()
