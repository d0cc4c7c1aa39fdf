import json
import sys

from clipkiln.cli.arguments import ConfigFile, Setting
from clipkiln.util.wording import amount, say

_PATHS_CHECKED = 200


def scan(*settings: Setting, config: ConfigFile = None) -> int:
    """Print a manifest's records as they are understood."""
    import msgspec

    from clipkiln import files
    from clipkiln.conf.request import from_arguments
    from clipkiln.conf.stored import configure
    from clipkiln.engine.compare.scanning import format_notes, open_scan, row_identity
    from clipkiln.records import Rejection

    entries = open_scan(configure(from_arguments(settings, config)).settings)
    seen: set[int] = set()
    bad = repeated = 0
    missing: list[str] = []
    for entry in entries:
        if isinstance(entry, Rejection):
            bad += 1
            say(f"{entry} ({entry.reason})", file=sys.stderr)
            continue
        identity = int(row_identity(entry), 16)
        if identity in seen:
            repeated += 1
            say(f"{entry.manifest}:{entry.line}: a duplicate of an earlier row", file=sys.stderr)
            continue
        seen.add(identity)
        local = not files.is_url(entry.path)
        if len(seen) <= _PATHS_CHECKED and local and not files.exists(entry.path):
            missing.append(entry.path)
        row = {
            "source": files.redact(entry.source),
            "caption": entry.caption,
            "label": entry.labels[0] if len(entry.labels) == 1 else entry.labels or None,
            "start": entry.start,
            "end": entry.end,
            "split": entry.split,
            "extra": entry.extra,
        }
        rare = {name: getattr(entry, name) for name in ("first_frame", "frame_count", "segments")}
        row |= {name: value for name, value in rare.items() if value not in (None, ())}
        say(json.dumps(msgspec.to_builtins(row), ensure_ascii=False))
    counts = amount(len(seen), "record"), amount(bad, "bad row"), amount(repeated, "duplicate row")
    lines = [*format_notes(entries.formats), *entries.notes, *entries.questions]
    lines += [f"{', '.join(counts)}."]
    if len(missing) > min(len(seen), _PATHS_CHECKED) / 2:
        lines.append(f"Most paths are missing, such as {missing[0]}. Check them, or the root.")
    say(*lines, file=sys.stderr)
    return 0 if seen else 1
