"""The data card of a version: its sources, settings, account of the footage, and models.

Cards get published, so none names a secret or a folder above the input.
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import yaml

from clipkiln import files
from clipkiln.exports.privacy import Redactor
from clipkiln.files import urls
from clipkiln.store import tables
from clipkiln.store.footage import Footage, duration_text
from clipkiln.store.index import Version
from clipkiln.store.storage import Storage
from clipkiln.util.specs import flattened
from clipkiln.util.wording import amount, printable

_MOST_SOURCES = 50
_STEPS = ("recipe", "curate", "sampling", "before_transform", "transform", "frames")
# These say where the work was done and where it went, and nothing about the samples.
_PRIVATE = re.compile(r"input|root|exports|url|extra|(.*[-_])?(key|token|secret|password)", re.I)
_LOCAL_PATH = re.compile(r"(file://|~|[A-Za-z]:|\.\.)?[\\/]")


def data_card(version: Version, footage: Footage, sources: Mapping[str, int], samples: int) -> str:
    """Writes the card that goes with `samples` of the version's samples. `sources` counts them."""
    splits = ", ".join(f"{count:,} in {_code(name)}" for name, count in version.splits.items())
    part = f" This export holds {samples:,} of them." if samples != version.samples else ""
    return (
        f"# Video dataset ({version.name})\n\n"
        f"Version {version.version}, with the digest `{version.digest}`, was built with clipkiln. "
        f"It has {amount(version.samples, 'sample')}: {splits}.{part}\n\n"
        f"{sections(version, footage, sources, samples)}"
    )


def sections(version: Version, footage: Footage, sources: Mapping[str, int], samples: int) -> str:
    """Writes the parts that every card has."""
    config = version.config
    steps = {key: config[key] for key in _STEPS if config.get(key)}
    settings = _public(version.request | _without_defaults(config, "filter") | steps)
    parts = {
        "Sources": _sources(version, sources, samples),
        "Where the footage went": _account(footage, config),
        "What models wrote": _models(config),
        "Settings": ["````yaml", yaml.safe_dump(settings, allow_unicode=True).rstrip(), "````"],
    }
    texts = {title: "\n".join(lines) for title, lines in parts.items()}
    return "\n".join(f"## {title}\n\n{text}\n" for title, text in texts.items() if text)


def first_sources(storage: Storage, version: Version) -> Counter[str]:
    """Counts the samples of as many sources as a card lists, the first by name."""
    first = Counter[str]()
    for group in tables.read_groups(storage, version.folder, "samples", ["source"]):
        counts = pa.Table.from_struct_array(group["source"].value_counts())
        lowest = counts.sort_by("values")[:_MOST_SOURCES].to_pylist()
        first.update({row["values"]: row["counts"] for row in lowest})
        first = Counter(dict(sorted(first.items())[:_MOST_SOURCES]))
    return first


def _sources(version: Version, sources: Mapping[str, int], samples: int) -> Iterator[str]:
    listed = heapq.nsmallest(_MOST_SOURCES, sources.items())
    given, redactor = version.config["input"], Redactor(version.config)
    inputs = ", ".join(
        _code(_public(each)) for each in (given if isinstance(given, list) else [given])
    )
    records = ", ".join(f"{count:,} {status}" for status, count in version.records.items())
    yield from (f"The input was {inputs}. Its records: {records}.", "")
    yield from ("| Source | Samples |", "|---|---|")
    for source, count in listed:
        name = files.name(source) if source.startswith("..") else redactor.source(source)
        yield f"| {_code(name)} | {count:,} |"
    if others := samples - sum(count for _, count in listed):
        yield f"| all others | {others:,} |"


def _account(footage: Footage, config: Mapping[str, Any]) -> Iterator[str]:
    if rows := footage.rows():
        yield from (f"The records have {duration_text(footage.total_seconds)} of footage.", "")
        yield from ("| Kept, or lost to | Time | Share |", "|---|---|---|")
        yield from (f"| {_code(cause)} | {time} | {share} |" for cause, time, share in rows)
        yield from (f"\n{remark}" for remark in footage.remarks(config))


def _models(config: Mapping[str, Any]) -> Iterator[str]:
    rows = [
        f"| {_code(c)} | {_code(_public(model))} | {kind} |" for c, model, kind in _work(config)
    ]
    if rows:
        yield from ("| Column or member | Made by | What it is |", "|---|---|---|", *rows, "")
    yield "Any other captions and labels came with the input, a joined table or the edits file."


def _work(config: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Yields each column that a model has made, with the model and the kind of value."""
    flat = {key: value for key, value in flattened(config).items() if value}

    def names(section: str) -> list[str]:
        return [key.removeprefix(section) for key in sorted(flat) if key.startswith(section)]

    if captioner := flat.get("captioner.model"):
        where = "" if flat["captioner.when"] == "always" else ", where the input had none"
        yield "caption", captioner, f"model-written captions{where}"
        for name in names("captioner.questions."):
            yield name, captioner, "model-written labels"
    if transcriber := flat.get("transcriber.model"):
        yield "transcript", transcriber, "model-written transcripts"
        yield "speech", "Silero VAD", "a model's score"
    scores = [*flat.get("scores", []), *(key.split(".")[0] for key in names("filter.scores."))]
    if names("like.") or "clusters" in flat:
        from clipkiln.annotations.embeddings import USUAL_MODEL  # it imports the codecs

        flat.setdefault("embedding.model", USUAL_MODEL)
    if embedder := flat.get("embedding.model"):
        yield "embedding", embedder, "a model's output"
        for name in (*names("like."), *{"caption_match"}.intersection(map(str, scores))):
            yield name, embedder, "a model's score"
        if "clusters" in flat:
            yield "cluster", embedder, "model-written labels, from groups of embeddings"
    if "overlay" in scores:
        yield "overlay", "RapidOCR", "a model's score"
    if "remove_overlays" in str([config.get("before_transform"), config["transform"]]):
        yield "frames", "RapidOCR", "cropped where the model found text"
    for spec in (*scores, *flat.get("annotators", [])):
        if isinstance(spec, dict):
            yield "its own columns", spec["_target_"], "the builder's own code, or its model"
    members = {
        "text.encoder": "text embeddings",
        "latents.model": "latents",
        "features.model": "features",
    }
    for key, member in members.items():
        for model in (value for name, value in flat.items() if name in (key, f"{key}._target_")):
            yield member, model, "a model's output"


def _without_defaults(config: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Returns the section with only the keys that have a value."""
    value = config[key]
    if isinstance(value, dict):
        value = {k: v for name in value for k, v in _without_defaults(value, name).items()}
    return {} if value in (None, {}) else {key: value}


def _public(value: Any) -> Any:
    """Cuts each local path down to its name, and leaves out secrets."""
    if isinstance(value, dict):
        return {key: _public(each) for key, each in value.items() if not _PRIVATE.fullmatch(key)}
    if isinstance(value, list):
        return list(map(_public, value))
    if isinstance(value, str) and _LOCAL_PATH.match(value):
        return files.name(value.replace("\\", "/").rstrip("/"))
    return urls.public_text(value) if isinstance(value, str) else value


def _code(text: object) -> str:
    """Quotes a user's text, so that Markdown shows it as it is, also in a table."""
    plain = printable(text).replace("|", "\\|")
    ticks = "`" * (1 + max(map(len, re.findall("`+", plain)), default=0))
    return f"{ticks} {plain} {ticks}" if "`" in plain else f"`{plain}`"
