"""Every number in the settings has a range, and no settings take unbounded time or memory."""

import json
import subprocess
import sys

import pytest
from helpers import write_csv
from msgspec import inspect

from clipkiln.conf.groups import CLASSES
from clipkiln.conf.schema import Settings

UNDER_A_MEMORY_CAP = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from clipkiln.cli import main
for words in json.load(sys.stdin):
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        print(json.dumps([main(words), errors.getvalue()]))
"""


def numbers(kind, key, form="{}"):
    """Yields each number's key, its type, and how a value for it is written."""
    match kind:
        case inspect.IntType() if key == "transform.size":  # each transform checks this itself
            yield key, inspect.IntType(ge=1, le=16_384), form
        case inspect.IntType() | inspect.FloatType():
            yield key, kind, form
        case inspect.DataclassType() | inspect.StructType():
            for field in kind.fields:
                yield from numbers(field.type, f"{key}.{field.name}".lstrip("."), form)
        case inspect.DictType():
            yield from numbers(kind.value_type, f"{key}.any", form)
        case inspect.UnionType():
            for one in kind.types:
                yield from numbers(one, key, form)
        case inspect.Metadata():
            yield from numbers(kind.type, key, form)
        case inspect.ListType() | inspect.VarTupleType():
            yield from numbers(kind.item_type, key, form.replace("{}", "[{}]"))
        case inspect.TupleType():
            row = f"[{','.join(['{}'] * len(kind.item_types))}]"
            yield from numbers(kind.item_types[0], key, form.replace("{}", row))


def all_numbers():
    yield from (("", *one) for one in numbers(inspect.type_info(Settings), ""))
    for group, classes in CLASSES.items():
        for name, cls in classes.items():
            yield from ((f"{group}={name}", *one) for one in numbers(inspect.type_info(cls), group))


def test_every_number_has_a_range():
    unbounded = [
        f"{choice} {key}"
        for choice, key, kind, _ in all_numbers()
        if (kind.ge is None and kind.gt is None) or (kind.le is None and kind.lt is None)
    ]
    assert not unbounded, "Give these a bounded type from clipkiln.util.specs."


def repeats(line, first):
    """Twelve lines, each of which repeats the one before it nine times."""
    return first + "".join(line(n, f"a{n - 1}") for n in range(1, 12))


FILES = {
    "self": ("defaults: [self]", "includes itself"),
    "two": ("defaults: [{recipe: wan, sampling: tile}]", "one `group: option`"),
    "scalar": ("defaults: 3", "must be a list"),
    "loop": ("input: &a [*a]", "contain themselves"),
    "deep": ("input: " + "[" * 2000 + "]" * 2000, "nest too deeply"),
    "aliases": (
        repeats(lambda n, a: f"a{n}: &a{n} [{f'*{a},' * 9}]\n", "a0: &a0 x\n"),
        "repeat more than",
    ),
    "interpolations": (
        repeats(lambda n, a: f"  a{n}: '{('${columns.' + a + '}') * 9}'\n", "columns:\n  a0: x\n"),
        "too often",
    ),
}
WORDS = {
    "sampling.num_frames=1000000000": "<= 100000",
    "text.max_length=1000000000": "<= 100000",
    "features.length=1000000000": "<= 100000",
    "sampling=segments sampling.num_segments=100000 sampling.segment_length=100000": "100,000",
    "transform.size=100000": "at most 16,384",
    "timeout=1e30": "timeout=1e+30",
    "shard.max_mb=inf": "shard.max_mb=inf",
    "max_failed=nan": "max_failed=nan",
    "sampling.fps=1e-300": "sampling.fps=1e-300",
    "columns.path={path:>2000000000}": "at most 999",
    "recipe=open_sora_plan patch_size=0": "patch_size=0",
    "recipe=open_sora_plan use_image_num=1000000000": "<= 100000",
}


def refused(folder, cases):
    write_csv(folder / "clips.csv", [("a.mp4", "x")])
    common = ["build", "input=clips.csv", "output=.", "text.tokenizer=bytes"]
    commands = json.dumps([common + words.split() for words in cases])
    program = [sys.executable, "-c", UNDER_A_MEMORY_CAP]
    done = subprocess.run(program, input=commands, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for (words, expected), line in zip(cases.items(), done.stdout.splitlines(), strict=True):
        status, message = json.loads(line)
        assert status == 2 and expected in message, (words, message)


def test_extreme_settings_exit_2_under_a_memory_cap(tmp_path):
    for name, (text, _) in FILES.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    refused(tmp_path, WORDS | {f"-c {name}.yaml": said for name, (_, said) in FILES.items()})


@pytest.mark.slow
def test_each_number_is_refused_just_outside_its_range(tmp_path):
    cases = {}
    for choice, key, kind, form in all_numbers():
        low, high = (kind.gt if kind.ge is None else kind.ge), (kind.le or kind.lt)
        for value in (low - abs(low) - 1, high * 2):
            cases[f"{choice} {key}={form.replace('{}', str(value))}"] = "is not valid"
    refused(tmp_path, cases)
