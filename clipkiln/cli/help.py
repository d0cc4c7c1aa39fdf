"""Help for one key or group of keys."""

import shutil
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from clipkiln.cli.arguments import Topic
from clipkiln.errors import UsageError, did_you_mean
from clipkiln.util.wording import say

if TYPE_CHECKING:
    from clipkiln.cli.keys import Key


def help(topic: Topic = "", /) -> None:
    """Explain a key or a group of keys.

    Args:
        topic: Such as captioner, filter.where, sampling=scenes or recipe=wan. Without one, the
            keys are listed by name.
    """
    from clipkiln.cli.keys import GROUPS, all_keys, option_file, option_summaries

    name, _, option = topic.removesuffix(".*").rstrip(".").partition("=")
    keys = all_keys()
    if not name:
        say(*_wrapped(" ".join(sorted({key.name.split(".")[0] for key in keys})), 0))
        say("", "clipkiln help KEY explains one of these keys, and any keys below it.")
        return
    found = [key for key in keys if _is_under(key.name, name)]
    found = found or [key for key in keys if name in key.name.split(".")]
    if not found:
        hint = did_you_mean(name, (key.name for key in keys))
        hint = hint if hint.startswith("Did") else "clipkiln help lists the keys."
        raise UsageError(f"Unknown key {name!r}. {hint}")
    summaries = option_summaries(name) if name in GROUPS else {}
    option = "" if (name, option) == ("curate", "none") else option  # which turns the group off
    if option and name in GROUPS and option not in GROUPS[name]:
        raise UsageError(f"Unknown {name} {option!r}. {did_you_mean(option, GROUPS[name])}")
    if option in summaries:
        say(*option_file(name, option).splitlines() or _wrapped(summaries[option], 0), "")
        summaries, found = {}, [key for key in found if option in key.options]
    for key in found:
        say(*_described(key))
    for option, summary in summaries.items():
        say(f"{name}={option}", *_wrapped(summary))


def _is_under(key: str, topic: str) -> bool:
    """Whether `topic` is the key or a section that holds it. NAME stands for any name."""
    parts, wanted = key.split("."), topic.split(".")
    return len(wanted) <= len(parts) and all(
        part in (word, "NAME") for part, word in zip(parts, wanted, strict=False)
    )


def _described(key: "Key") -> Iterator[str]:
    heading = f"{key.name}={key.default}" if key.default else key.name
    yield from _wrapped(f"{heading}  ({key.values})" if key.values else heading, 0)
    yield from _wrapped(key.description)
    if key.options:
        yield from _wrapped(f"For {', '.join(key.options)}.")


def _wrapped(text: str, indent: int = 4) -> list[str]:
    width, margin = min(shutil.get_terminal_size().columns, 100), " " * indent
    return textwrap.wrap(text, max(width, 40), initial_indent=margin, subsequent_indent=margin)
