"""What the shell offers for a half-typed key or value."""

import glob
import os

from cyclopts.completion import CompletionContext

from clipkiln.cli.keys import Key, all_keys


def candidates(context: CompletionContext) -> list[str]:
    earlier, word = [token.value for token in context.argument.tokens], context.incomplete
    # bash hands over `key=value` as three words, and replaces only the last.
    if word == "=" and earlier:
        return _values(earlier[-1], "")
    if len(earlier) > 1 and earlier[-1] == "=":
        return _values(earlier[-2], word)
    name, equals, typed = word.partition("=")
    if equals:
        return [f"{name}={value}" for value in _values(name, typed)]
    return _names(word, "" if context.argument.field_info.name == "topic" else "=")


def _names(typed: str, ending: str) -> list[str]:
    """The keys that begin with `typed`, up to their next dot."""
    names = (key.name.partition("NAME")[0] for key in all_keys() if _takes_a_value(key))
    found = []
    for name in (name for name in names if name.startswith(typed)):
        part, dot, _ = name.removeprefix(typed).partition(".")
        found.append(typed + part + (dot or ("" if name.endswith(".") else ending)))
    return sorted(set(found))


def _takes_a_value(key: Key) -> bool:
    return bool(key.values or key.default)


def _values(name: str, typed: str) -> list[str]:
    keys = [key for key in all_keys() if key.name == name]
    values = {choice for key in keys for choice in key.choices}
    if any("path" in key.values for key in keys):
        paths = glob.glob(f"{glob.escape(typed)}*")
        values |= {path + "/" * os.path.isdir(path) for path in paths}
    return sorted(value for value in values if value.startswith(typed))
