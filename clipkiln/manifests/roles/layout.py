"""Decides which column plays which role, from the settings, a dataset's layout and usual names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from clipkiln.manifests.options import TIME_ROLES
from clipkiln.manifests.tabular import columns


@dataclass(frozen=True)
class Layout:
    """A layout says how a dataset's table differs from one with the usual column names.

    `columns`, `rows`, `line` and `time_unit` are defaults for the settings of the same names.
    """

    columns: dict[str, str] = field(default_factory=dict)
    rows: str | None = None
    line: str | None = None
    time_unit: str | None = None
    fallback: dict[str, str] = field(default_factory=dict)
    """The columns for roles that no column has a usual name for."""
    folders: tuple[str, ...] = ("", "videos")
    """Templates of the folders to search for a file that the table names only by its id."""
    prefix: str = ""
    """The name of such a file is tried both with and without this prefix."""
    prefer: str = ""
    """A file with this ending in place of the extension is used where it exists."""
    replace: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each column, the pieces of text to replace before it is read."""
    lists_follow_spans: bool = False
    """Whether every list in a row has an item for each span, and not only captions and labels."""
    fixed: dict[str, str] = field(default_factory=dict)
    """The columns for roles that no setting changes."""
    one_hot: list[str] = field(default_factory=list)
    """The columns of 0 and 1 that are named after the classes, or the one column of vectors."""

    def roles(self, chosen: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
        """Maps roles to columns, templates or queries. A role that is turned off maps to ""."""
        names = list(names)
        roles = _present(self.columns, names)
        if any(map(columns.holds_files, names)):
            roles.pop("path", None)
        if not TIME_ROLES.isdisjoint(chosen):
            roles.pop("span", None)
        roles |= {**chosen, **self.fixed}
        taken = {columns.find(choice, names) for choice in roles.values() if "{" not in choice}
        for role in columns.USUAL:
            is_covered = role in roles or (role in TIME_ROLES and roles.get("span"))
            found = columns.usual(role, (name for name in names if name not in taken))
            if found and not is_covered:
                roles[role] = found[0]
        fallback = _present(self.fallback, names)
        if not TIME_ROLES.isdisjoint(roles) or self._names_other_files(roles.get("path", "")):
            fallback = {role: name for role, name in fallback.items() if role not in TIME_ROLES}
        return fallback | roles

    def _names_other_files(self, path: str) -> bool:
        """Tells whether `path` names files other than the dataset's, which may be cut already."""
        own = [self.fallback.get("path", ""), *(one for one in self.folders if "{" in one)]
        names = [name for choice in own for name in columns.named_in(choice)]
        return not all(columns.find(name, names) for name in columns.named_in(path))


def _present(roles: dict[str, str], names: list[str]) -> dict[str, str]:
    """Leaves out the roles whose columns the table lacks, as a test set may."""
    return {
        r: one for r, one in roles.items() if not one.isidentifier() or columns.find(one, names)
    }
