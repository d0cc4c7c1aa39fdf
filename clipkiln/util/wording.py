"""Numbers and stock phrases, as people read them."""

from collections.abc import Mapping


def size_text(size: float) -> str:
    for unit in ("kB", "MB", "GB"):
        size /= 1000
        if size < 1000:
            return f"{size:.1f} {unit}"
    return f"{size / 1000:.1f} TB"


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def amount(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def install_extra(name: str) -> str:
    """By folder, since a package index may hold another project of this name."""
    return f'In clipkiln\'s source folder, run: pip install ".[{name}]"'
