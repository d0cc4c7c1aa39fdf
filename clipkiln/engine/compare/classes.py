"""Gives each class its id, so that sets that are built apart agree on them."""

import contextlib
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from clipkiln import files
from clipkiln.conf.schema import Settings
from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.manifests import Scan, ScanOptions
from clipkiln.reading.splits import is_held_out
from clipkiln.store.index import open_version
from clipkiln.store.opening import open_storage
from clipkiln.store.storage import INDEX
from clipkiln.util.specs import parameters
from clipkiln.util.wording import command

_LAST_HELD_OUT_WORD = re.compile(
    r"(.*)(?<![a-z])(validation|validate|valid|val|dev|testing|test)(?=list|[^a-z]|$)",
    re.IGNORECASE,
)


def number_classes(
    scan: Scan, settings: Settings, known: dict[str, int]
) -> tuple[dict[str, int], list[str]]:
    """Returns each class's id, and notes. `known` are the ids that the dataset has so far.

    A list that `classes=` names gives the ids. Without one, classes keep theirs, and a set that is
    all held out takes new ones from its training set.
    """
    known = {} if settings.classes else known
    labels = scan.segment_labels | scan.labels
    names = {label for label in labels if isinstance(label, str)}
    declared, notes = scan.classes, []
    held_out = all(is_held_out(split or settings.split.default) for split in scan.splits)
    if held_out and settings.classes is None and names - known.keys() - declared.keys():
        place, ids = _dataset_beside(settings, names) or _input_beside(settings, names)
        declared = class_map(declared, ids, set())
        notes.append(
            f"Class ids follow the training set {place}. Name another with classes=FOLDER."
            if ids
            else "No training set was found beside this evaluation set, so it numbers its classes "
            "by itself. Name the training dataset with classes=FOLDER."
        )
    classes = class_map(known, declared, labels)
    return classes, [*notes, *_notes(scan, declared, classes)]


def _share_classes(names: set[str], training: dict[str, int]) -> bool:
    return 2 * len(names & training.keys()) >= len(names)


def _dataset_beside(settings: Settings, names: set[str]) -> tuple[str, dict[str, int]] | None:
    """Finds the training dataset for these classes in the folder that holds the output."""
    output = files.absolute(settings.output or "")
    found: dict[str, dict[str, int]] = {}
    for index in [] if files.is_url(output) else sorted(Path(output).parent.glob(f"*/{INDEX}")):
        with contextlib.suppress(ClipkilnError, OSError):
            version = open_version(open_storage(index.parent))
            trains = not all(map(is_held_out, version.splits)) and index.parent != Path(output)
            if trains and _share_classes(names, version.classes):
                found[str(index.parent)] = version.classes
    if len({frozenset((name, ids.get(name)) for name in names) for ids in found.values()}) > 1:
        raise UsageError(
            "The training datasets beside this evaluation set give its classes different ids. "
            "Say which one it goes with, by adding one of:",
            *(f"  {command(f'classes={folder}')}" for folder in found),
        )
    return next(iter(found.items()), None)


def _input_beside(settings: Settings, names: set[str]) -> tuple[str, dict[str, int]]:
    """Numbers the classes as a build of the training input would: `train.csv` for `val.csv`."""
    inputs = [settings.input] if isinstance(settings.input, str) else settings.input or []
    options = {name: getattr(settings, name) for name in parameters(ScanOptions)}
    options.pop("limit")
    for given in inputs:
        if not (match := _LAST_HELD_OUT_WORD.match(given)):
            continue
        for word in ("train", "training", "Train", "Training"):
            path = match[1] + word + given[match.end() :]
            with contextlib.suppress(ClipkilnError, OSError):
                scan = Scan([path], ScanOptions(**options))
                deque(scan.tables(), maxlen=0)
                ids = class_map({}, scan.classes, scan.segment_labels | scan.labels)
                if _share_classes(names, ids):
                    return files.redact(path), ids
    return "", {}


def class_map(
    known: dict[str, int], declared: dict[str, int], labels: set[str | int]
) -> dict[str, int]:
    """Gives each class its id: the one that it had, else its declared one, else the next free.

    A label that is a number is its own id. If a name was given that id before the number
    appeared, the number becomes a class name.
    """
    classes = dict(known)
    taken = set(classes.values())
    classes |= {name: i for name, i in declared.items() if name not in classes and i not in taken}
    made_up = {i for name, i in known.items() if declared.get(name) != i}
    names = {*declared, *(str(one) for one in labels if isinstance(one, str) or one in made_up)}
    highest = max([-1, *classes.values(), *(one for one in labels if isinstance(one, int))])
    classes |= {name: i for i, name in enumerate(sorted(names - classes.keys()), highest + 1)}
    return dict(sorted(classes.items(), key=lambda entry: entry[1]))


def _notes(scan: Scan, declared: dict[str, int], classes: dict[str, int]) -> Iterator[str]:
    for number in sorted(label for label in scan.labels if isinstance(label, int))[:1000]:
        if str(number) in classes:
            yield f"The label {number} has the id {classes[str(number)]}, as a name has its own."
    for name in [name for name, class_id in declared.items() if classes[name] != class_id][:1]:
        yield (
            f"The class {name!r} keeps its id {classes[name]}, though the input gives it "
            f"{declared[name]}. To change the ids, name a class list or a dataset with classes=."
        )
