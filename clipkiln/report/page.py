"""Puts the numbers and the gallery on the page. Everything from a user is escaped."""

from collections import Counter
from collections.abc import Iterator

import jinja2

from clipkiln import files
from clipkiln.files.urls import public_text
from clipkiln.report import gallery, scores
from clipkiln.report.charts import Chart, histogram, ranking
from clipkiln.report.privacy import Redactor
from clipkiln.report.totals import Totals, change_since_last, gather
from clipkiln.store import tables
from clipkiln.store.index import Version
from clipkiln.store.storage import Storage
from clipkiln.util.specs import changed_keys, flattened
from clipkiln.util.wording import amount, size_text

_HISTOGRAMS = {
    "duration": ("Source duration", "s"),
    "resolution": ("Source resolution, shorter side", "px"),
    "fps": ("Source frame rate", "fps"),
    "tokens": ("Caption length", "tokens"),
}
_MOST_REASONS, _MOST_SETTINGS = 30, 40


def render(storage: Storage, version: Version) -> str:
    totals, change = gather(storage, version), change_since_last(storage, version)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("clipkiln.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": "{:,}".format, "signed": "{:+,}".format, "cut": _cut}
    redactor = Redactor(version.config)
    templates.filters |= {"source": redactor.source, "message": redactor.message, "amount": amount}
    failures_first = sorted(totals.reasons.most_common(), key=lambda entry: entry[0][0])
    request, config = (
        redactor.settings(version.request),
        flattened(redactor.settings(version.config)),
    )
    settings = [f"{key}={value}" for key, value in flattened(request).items()]
    changed = changed_keys(change.before.config, version.config) if change else []
    keys = [setting.partition("=")[0] for setting in changed[:_MOST_SETTINGS]]
    return templates.get_template("page.html").render(
        name=files.name(files.redact(storage.root)),
        version=version,
        totals=totals,
        size=size_text(sum(shard.filesize for shard in version.shardlist)),
        footage=_duration_text(totals.seconds) if totals.values["duration"] else None,
        histograms=list(_histograms(totals, version)),
        rankings=list(_rankings(totals, version)),
        scores=list(scores.panels(storage, totals.scores)),
        account=tables.read_footage(storage, version.folder),
        reasons=failures_first[:_MOST_REASONS],
        change=change,
        changed=[f"{key}={'null' if config[key] is None else config[key]}" for key in keys],
        settings=settings[:_MOST_SETTINGS],
        cards=list(gallery.cards(storage, version)),
    )


def _histograms(totals: Totals, version: Version) -> Iterator[Chart]:
    for name, (title, unit) in _HISTOGRAMS.items():
        if values := totals.values[name]:
            note = ""
            if name == "tokens":
                share = values[totals.token_limit] / values.total()
                note = f"{share:.1%} truncated at {totals.token_limit}{_basis(totals, version)}"
            yield histogram(title, values, unit, note, "samples" if name == "tokens" else "records")


def _rankings(totals: Totals, version: Version) -> Iterator[Chart]:
    if counts := totals.classes or totals.classes_read:
        names = {number: name for name, number in version.classes.items()}
        named = Counter({names.get(number, f"class {number}"): n for number, n in counts.items()})
        note = "samples" + ("" if totals.classes else _basis(totals, version))
        if unused := len(names.keys() - counts.keys()):
            note += f"; {unused:,} more classes have none"
        yield ranking("Classes", named, "classes", note)
    if totals.shapes:
        shapes = Counter({"×".join(map(str, shape)): n for shape, n in totals.shapes.items()})
        yield ranking("Buckets", shapes, "shapes", "samples by stored frames × height × width")
    yield ranking("Splits", Counter(version.splits), "splits", "samples")


def _basis(totals: Totals, version: Version) -> str:
    whole = totals.samples_read == version.samples
    return "" if whole else f" (estimated from {totals.samples_read:,} samples)"


def _duration_text(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def _cut(value: object, length: int = 400) -> str:
    text = public_text(str(value))
    return text if len(text) <= length else f"{text[: length - 1]}…"
