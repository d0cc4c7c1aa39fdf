"""Ties the names in filters and the template to the columns that the input really has."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from clipkiln.annotations.curation import Curation
from clipkiln.annotations.measures import Measure
from clipkiln.annotations.questions import annotator_identity
from clipkiln.annotations.rows import InputColumns, table_names
from clipkiln.errors import UsageError
from clipkiln.records import Record
from clipkiln.store.columns import BUILT_IN, EXTRA, as_text, type_of
from clipkiln.store.outcomes import Outcome
from clipkiln.video.analysis.measures import MEASURES

_VERDICT = ("kept", "reason", "explanation")


def with_inputs(
    curation: Curation,
    manifest: Collection[str],
    joined: Mapping[str, str],
    records: Callable[[], Iterable[Record]],
) -> Curation:
    """Returns the curation for an input with these columns. `joined` gives each one's type.

    A score without a model is measured if it is named. A name that nothing gives is refused.
    """
    named = {name.lower() for name in curation.named_columns}
    every = table_names([*manifest, *joined], curation.scores)
    names = {c: name for c, name in every.items() if {name, f"{EXTRA}{c}".lower()} & named}
    types = _manifest_types(curation, names.keys() - joined.keys(), records) | dict(joined)
    inputs = InputColumns(frozenset(manifest), frozenset(joined), types, names)
    measured = [n for n in MEASURES if n in named and n not in (*every.values(), *curation.scores)]
    measures = list(map(Measure, measured))
    curation = replace(
        curation,
        inputs=inputs,
        annotators=[*measures, *curation.annotators],
        identities=[*(annotator_identity(m, m.identity()) for m in measures), *curation.identities],
        scores=[*curation.scores, *measured],
    )
    if all(annotator.columns is not None for annotator in curation.annotators):
        _require_columns(curation, ())
    return curation


def check_annotated(curation: Curation, outcomes: Iterable[Outcome]) -> None:
    """Refuses a name that turned out to be no column of an annotator that declares none."""
    if curation.named_columns and any(each.columns is None for each in curation.annotators):
        given = {name for outcome in outcomes for clip in outcome.clips for name in clip.extra}
        if given - curation.inputs.joined:
            _require_columns(curation, given)


def _require_columns(curation: Curation, annotated: Iterable[str]) -> None:
    inputs = curation.inputs
    declared = (name for each in curation.annotators for name in each.columns or ())
    extra = {*inputs.manifest, *inputs.joined, *annotated, *declared} - {"embedding"}
    columns = {*BUILT_IN, *extra, *inputs.names.values()}.difference(_VERDICT)
    known = {name.lower() for name in (*columns, *(EXTRA + n for n in extra), "caption_length")}
    users = [(f"filter.{each.key}", each.columns) for each in curation.conditions]
    users += [("text.template", curation.template.columns)] if curation.template else []
    for setting, names in users:
        for name in sorted(name for name in names if name.lower() not in known):
            raise UsageError(
                f"No record has the column {name.removeprefix(EXTRA)!r} that {setting} names. In a "
                f"condition, text goes in 'single quotes'. The columns are: "
                f"{', '.join(sorted(columns))}."
            )


def _manifest_types(
    curation: Curation, columns: Collection[str], records: Callable[[], Iterable[Record]]
) -> dict[str, str]:
    """Types each column by all of its cells, as the table of clips does. Only SQL needs that."""
    types = dict.fromkeys([*columns, ""], "string")
    conditions = [each for each in curation.conditions if each.key == "where"]
    if not any(columns or "label" in each.columns for each in conditions):
        return types
    cells: dict[str, set[str | None]] = {column: set() for column in types}
    for record in records():
        cells[""].update(map(str, record.labels[:1]))
        for column in columns:
            cells[column].add(as_text(record.extra.get(column)))
    return {column: type_of(found) for column, found in cells.items()}
