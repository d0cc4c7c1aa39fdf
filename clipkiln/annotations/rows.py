"""Makes a clip's row of the table of clips during a build, for filters and templates to read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from clipkiln.records import Record
from clipkiln.store.columns import BUILT_IN, EXTRA, SCORES, as_text, column_names, typed_cell


@dataclass(frozen=True)
class InputColumns:
    """The columns that come from the manifests, and for each clip from `join=` or subtitles."""

    manifest: frozenset[str] = frozenset()
    joined: frozenset[str] = frozenset()
    types: dict[str, str] = field(default_factory=dict)
    """The type of each that a condition or the template names, and of `label` under ""."""
    names: dict[str, str] = field(default_factory=dict)
    """What the table calls each of those, in lower case."""

    def of_record(self, record: Record, split: str, class_ids: list[int]) -> dict[str, Any]:
        """Returns the columns that need no file to be opened, apart from the caption."""
        labels = list(map(str, record.labels))
        return self.cells(record.extra, self.manifest) | {
            "source": record.source,
            "split": split,
            "labels": labels,
            "label": typed_cell(labels[0], self.types.get("", "string")) if labels else None,
            "class_id": class_ids[0] if labels and class_ids else None,
        }

    def cells(self, values: Mapping[str, Any], among: Collection[str]) -> dict[str, Any]:
        """Returns the named columns that are `among` these, typed and also as written."""
        row = {}
        for column in self.names.keys() & among:
            value = row[EXTRA + column.lower()] = values.get(column)
            row[self.names[column]] = typed_cell(as_text(value), self.types[column])
        return row


def table_names(columns: Collection[str], scores: Collection[str]) -> dict[str, str]:
    """Returns what the table of clips calls each of these input columns, in lower case."""
    stored = [*(EXTRA + column for column in columns), *(SCORES + score for score in scores)]
    names = column_names(stored, BUILT_IN)
    return {column: names[EXTRA + column].lower() for column in columns}
