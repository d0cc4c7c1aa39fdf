"""Refuses the folders that an export must not go to."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from clipkiln.errors import UsageError
from clipkiln.util.wording import printable


def require_writable_name(root: str, in_configs: bool) -> None:
    """Refuses a path that no config or pasted command can hold."""
    not_text = re.search(r"[\ud800-\udfff]", root)
    if not_text or (in_configs and printable(root) != root):
        fault = "is not UTF-8" if not_text else "holds a control character"
        raise UsageError(
            f"The path {os.fsencode(root).decode(errors='backslashreplace')!r} {fault}, which "
            "a trainer's config cannot hold. Export to another folder."
        )


def require_apart(root: str, inputs: Iterable[str]) -> None:
    """Refuses a folder that is, or holds, one that the dataset is built from.

    A build passes over exports, so the originals there would drop out of the dataset.
    """
    for path in inputs:
        if Path(os.path.realpath(path)).is_relative_to(root) and os.path.exists(path):
            raise UsageError(
                f"{root} holds the dataset's input ({path}), and an export there would mix with "
                "the originals. Export to a folder of its own."
            )
