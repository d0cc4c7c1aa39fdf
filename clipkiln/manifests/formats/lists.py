"""Lists of a path and numbers on each line: MMAction2, PaddleVideo and UCF101."""

import re
from collections import Counter
from dataclasses import dataclass, replace

from clipkiln import files
from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.formats.listlines import (
    FORMS,
    Line,
    detect_form,
    first_lines,
    parse_lines,
    source_path,
)
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.options import pasteable
from clipkiln.manifests.roles import classes, lookalikes
from clipkiln.manifests.tabular.cells import unquoted
from clipkiln.manifests.tabular.grid import most
from clipkiln.records import Record

_UCF_NAME = re.compile(r"[^/\\]+[/\\]v_\w+_g[0-9]{2}_c[0-9]{2}\.\w+")
_NUMBERS = {
    "video_list": "label",
    "rawframes": "frame_count and label",
    "rawframes_offset": "first_frame, frame_count and label",
}


@dataclass(frozen=True)
class PathList:
    """Reads lines of a path and numbers, whose meaning `FORMS[form]` gives."""

    form: str

    def detect(self, manifest: Manifest) -> bool:
        return manifest.once(detect_form) == self.form

    def read(self, manifest: Manifest) -> Entries:
        words = _role_of_words(manifest)
        if any(line.numbers or line.words for line in manifest.once(first_lines)):
            manifest.explain({words or _NUMBERS[self.form]: "what follows each path"})
        if self.form == "video_list" and not manifest.options.format:
            _ask_about_times(manifest)
        for line in parse_lines(manifest):
            try:
                yield self._record(manifest, line, words)
            except BadInput as error:
                yield manifest.reject(line.number, line.source, error)

    def _record(self, manifest: Manifest, line: Line, words: str | None) -> Record:
        if line.words and not words:
            raise BadInput("bad_row", f"{line.words!r:.60} follows the path. Write class ids.")
        lead = {"video_list": 0, "rawframes": 1, "rawframes_offset": 2}[self.form]
        span = [0, *line.numbers[:lead]][-2:] if lead else []
        if len(line.numbers) < lead or (span and (span[0] < 0 or span[1] < 1)):
            raise BadInput("bad_row", f"Write the line as `{FORMS[self.form]}`.")
        labels: tuple[str | int, ...] = tuple(n for n in line.numbers[lead:] if n >= 0)
        if line.words and words == "label":
            labels = (unquoted(line.words),)
        return Record(
            source=line.source,
            path=manifest.locate(line.source) if lead else source_path(manifest, line.source),
            manifest=manifest.name,
            line=line.number,
            caption=line.words if line.words and words == "caption" else None,
            labels=self._labels(manifest, line, labels),
            first_frame=span[0] if span else None,
            frame_count=span[1] if span else None,
        )

    def _labels(
        self, manifest: Manifest, line: Line, labels: tuple[str | int, ...]
    ) -> tuple[str | int, ...]:
        known = manifest.once(classes.class_list) if labels else None
        if known is None:
            return labels
        first = manifest.once(first_number) if known.first and self.form == "video_list" else 0
        return tuple(known.name(label, first) for label in labels)


def _ask_about_times(manifest: Manifest) -> None:
    """Asks about lines that give one video several pairs of rising numbers, unlikely as labels."""
    sample = manifest.once(first_lines)
    pairs = {(one.source, *one.numbers) for one in sample if len(one.numbers) == 2}
    is_repeated = len(sample) == len(pairs) > len({one.source for one in sample})
    if is_repeated and "{start}" in (template := lookalikes.line(manifest)):
        manifest.ask(
            "several lines name one video with different numbers, which are "
            f"read as labels; format=video_list confirms that. If they are times, set "
            f"{pasteable({'line': template})}"
        )


def _role_of_words(manifest: Manifest) -> str | None:
    chosen = [role for role in ("caption", "label") if manifest.options.columns.get(role)]
    sample = manifest.once(first_lines)
    worded = [line for line in sample if line.words]
    if len(chosen) != 1 and len(worded) > len(sample) / 2:
        remedy = {
            "{path} {label}": "columns.caption=2 or columns.label=2",
            "{path} {caption}": "columns.caption=2",
        }.get(template := lookalikes.line(manifest), pasteable({"line": template}))
        raise UsageError(
            f"{manifest.name}:{worded[0].number}: {worded[0].words!r:.60} could be a caption or a "
            f"label. Set {remedy}"
        )
    return chosen[0] if chosen else None


def _class_folder(line: Line) -> str:
    return files.name(line.source.replace("\\", "/").rpartition("/")[0])


def first_number(manifest: Manifest) -> int:
    """Returns the first class id: 1 in UCF101's own lists, and 0 where MMAction2 rewrote them."""
    known = manifest.once(classes.class_list)
    votes = [0, 0]
    for line in parse_lines(manifest):
        class_id = known.ids.get(_class_folder(line)) if known else None
        if class_id is not None and line.numbers and line.numbers[0] - class_id in (0, 1):
            votes[line.numbers[0] - class_id] += 1
        elif 0 in line.numbers:
            votes[0] += 1
    return 1 if votes[1] >= votes[0] else 0


def _folder_numbers(manifest: Manifest) -> dict[str, int]:
    """Maps each class folder to the label that most of its videos have."""
    numbered = (line for line in parse_lines(manifest) if line.numbers)
    counts = Counter((_class_folder(line), line.numbers[0]) for line in numbered)
    manifest.note(
        f"with no classInd.txt, labels are taken to count from {manifest.once(first_number)}."
    )
    return dict(sorted(counts, key=lambda pair: (counts[pair], pair)))


class Ucf101(PathList):
    """Reads UCF101's lists: the folder is the class, and a number after the path must agree."""

    def detect(self, manifest: Manifest) -> bool:
        sample = manifest.once(first_lines)
        if not sample or most(len(line.numbers) > 1 for line in sample):
            return False
        if re.fullmatch(r"(train|test)list[0-9]+\.txt", files.name(manifest.path)):
            return any(map(_class_folder, sample))
        if not most(_UCF_NAME.fullmatch(line.source) for line in sample):
            return False
        return not re.search(r"split_[0-9]", files.name(manifest.path))

    def read(self, manifest: Manifest) -> Entries:
        split = re.match(r"(train|test)list", files.name(manifest.path))
        for entry in super().read(manifest):
            yield replace(entry, split=split[1]) if split and isinstance(entry, Record) else entry

    def _labels(
        self, manifest: Manifest, line: Line, labels: tuple[str | int, ...]
    ) -> tuple[str | int, ...]:
        folder, known = _class_folder(line), manifest.once(classes.class_list)
        if not line.numbers or not labels:
            return classes.named(manifest, labels or ((folder,) if folder else ()))
        first = manifest.once(first_number)
        if known is None and folder:
            usual = manifest.once(_folder_numbers)[folder]
            if line.numbers != [usual]:
                raise BadInput(
                    "unknown_label", f"The other videos in {folder} have the label {usual}."
                )
            manifest.declare(folder, usual - first)
            return (folder,)
        names = tuple(known.name(n, first) if known else n - first for n in line.numbers)
        if known and folder in known.ids and folder not in names:
            raise BadInput(
                "unknown_label",
                f"The label {line.numbers[0]} is {names[0]}, but the folder is {folder}. "
                "Correct one of them.",
            )
        return names
