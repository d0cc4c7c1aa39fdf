"""Writes the manual's reference of keys, commands and Python names from the source.

    python .ci/reference.py [--check]

With --check it writes nothing, and fails if a page is out of date.
"""

import ast
import importlib
import inspect
import itertools
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

from clipkiln.cli import make_app
from clipkiln.cli.keys import (
    GROUPS,
    Key,
    all_keys,
    field_docstrings,
    option_file,
    option_summaries,
)

FOLDER = Path(__file__).parents[1] / "docs/reference"
NOTICE = "<!-- Written by .ci/reference.py. Edit the docstrings, and run `make docs`. -->"
MODULES = ("clipkiln", "clipkiln.annotations", "clipkiln.fields", "clipkiln.transforms")


def table(header: list[str], rows: Iterator[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        f"| {' | '.join(' '.join(c.split()).replace('|', '&#124;') for c in line)} |"
        for line in lines
    )


def key_table(keys: list[Key]) -> str:
    def row(key: Key) -> list[str]:
        owners = f" For {', '.join(f'`{name}`' for name in key.options)}." if key.options else ""
        return [
            f"`{key.name}`",
            key.values,
            key.default and f"`{key.default}`",
            key.description + owners,
        ]

    return table(["Key", "Takes", "Default", "Meaning"], map(row, keys))


def keys_page() -> Iterator[str]:
    yield "# Keys"
    yield (
        "[Configuration](../configuration.md) says how to set them, and `clipkiln help KEY` prints "
        "an entry. A key without a default is unset. [Recipes](recipes.md) change some defaults."
    )
    sections: dict[str, list[Key]] = {}
    for key in all_keys():
        sections.setdefault(key.name.partition(".")[0], []).append(key)
    single = {name: keys for name, keys in sections.items() if all("." not in k.name for k in keys)}
    yield "## General"
    general = [key for key in itertools.chain(*single.values()) if not key.options]
    yield key_table(sorted(general, key=lambda key: key.name))
    for name in sorted(sections.keys() - single):
        first, *rest = keys = sections[name]
        yield f"## {name}"
        if first.name == name:
            yield first.description + (f" The default is `{first.default}`." * bool(first.default))
            keys = rest
        if name in GROUPS and (summaries := option_summaries(name)):
            yield table(
                [f"`{name}=`", "What it does"], ([f"`{n}`", s] for n, s in summaries.items())
            )
        yield key_table(keys)


def recipes_page() -> Iterator[str]:
    yield "# Recipes"
    yield "Each file is laid over the [defaults](keys.md), and your own settings over it."
    for group, options in GROUPS.items():
        for name in options:
            if text := option_file(group, name):
                yield f"## {group}={name}"
                yield f"```yaml\n{text}\n```"


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield "`clipkiln COMMAND --help` prints an entry."
    commands = make_app().resolved_commands()
    for name, command in commands.items():
        if name.startswith("-"):
            continue
        yield f"## {name}"
        yield inspect.getdoc(command.default_command).partition("\n\nArgs:")[0]
        rows = []
        for argument in command.assemble_argument_collection(parse_docstring=True):
            meaning, default = argument.parameter.help or "", argument.field_info.default
            if "KEY=VALUE" in argument.names:
                meaning = "Any of the [keys](keys.md)."
            if choices := argument.get_choices():
                meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
            unset = not default or default is inspect.Parameter.empty
            names = ", ".join(f"`{name}`" for name in argument.names if "--no-" not in name)
            rows.append([names, "" if unset else f"`{default}`", meaning])
        yield table(["Argument", "Default", "Meaning"], iter(rows))


def signature(function: object, name: str) -> str:
    """The parameters as the source has them, which is the same on every version of Python."""
    node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    node.args.args = [arg for arg in node.args.args if arg.arg not in ("self", "cls")]
    for arg in ast.walk(node.args):
        if isinstance(arg, ast.arg):
            arg.annotation = None
    return f"{name}({ast.unparse(node.args)})"


def class_entry(cls: type, name: str) -> Iterator[str]:
    ours = [base for base in cls.__mro__ if base.__module__.startswith("clipkiln.")]
    fields = getattr(cls, "__dataclass_fields__", {})
    if fields and not any(field.startswith("_") for field in fields):
        call = inspect.signature(cls).parameters.values()
        parts = (str(part.replace(annotation=part.empty)) for part in call if part.name in fields)
        yield f"```text\n{name}({', '.join(parts)})\n```"
    elif "def __init__" in inspect.getsource(cls):
        yield f"```text\n{signature(cls.__init__, name)}\n```"
    yield ast.get_docstring(ast.parse(inspect.getsource(cls)).body[0]) or ""
    members = field_docstrings(cls)
    # A transform's methods are those of its base class, which has its own entry.
    for base in ours[:1] if ".transforms." in cls.__module__ else ours:
        for member, value in vars(base).items():
            function = getattr(value, "fget", getattr(value, "func", value))
            is_ours = (
                inspect.isfunction(function) and "clipkiln" in function.__globals__["__name__"]
            )
            if is_ours and function.__doc__ and not member.startswith("_"):
                shown = signature(function, member) if function is value else member
                members.setdefault(shown, function.__doc__)
    if members:
        yield table(["Member", "Meaning"], ([f"`{n}`", text] for n, text in members.items()))


def python_page() -> Iterator[str]:
    yield "# Python"
    for module in map(importlib.import_module, MODULES):
        yield f"## {module.__name__}"
        for name in module.__all__:
            value = getattr(module, name)
            yield f"### {name}"
            if inspect.isclass(value):
                yield from class_entry(value, name)
            elif callable(value):
                yield f"```text\n{signature(value, name)}\n```"
                yield inspect.getdoc(value) or ""
            else:
                yield f"A mapping with the keys {', '.join(f'`{key}`' for key in value)}."


def main() -> int:
    FOLDER.mkdir(exist_ok=True)
    for write in (keys_page, recipes_page, commands_page, python_page):
        path = FOLDER / f"{write.__name__.removesuffix('_page')}.md"
        text = "\n\n".join(filter(None, [*write(), NOTICE])) + "\n"
        if "--check" not in sys.argv:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            sys.exit(f"docs/reference/{path.name} is out of date. Run `make docs`, and commit it.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
