"""Every format by name, in the order in which detection tries them."""

from clipkiln.manifests import folders, tables
from clipkiln.manifests.manifest import Reader

FORMATS: dict[str, Reader] = {
    "folder": folders.Folder(),
    "csv": tables.AnyTable("csv"),
    "tsv": tables.AnyTable("tsv"),
    "json": tables.AnyTable("json"),
    "jsonl": tables.AnyTable("jsonl"),
}
