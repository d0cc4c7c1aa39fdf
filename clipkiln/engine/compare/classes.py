"""Gives each class its id, and says where ids may not be what the user expects."""

from collections.abc import Iterator

from clipkiln.manifests import Scan

_EVALUATION = {"val", "valid", "validation", "dev", "test", "testing", "infer"}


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


def class_notes(scan: Scan, classes: dict[str, int], default_split: str) -> Iterator[str]:
    for number in sorted(one for one in scan.labels if isinstance(one, int))[:1000]:
        if str(number) in classes:
            yield f"The label {number} has the id {classes[str(number)]}, as a name has its own."
    for name in [name for name, i in scan.classes.items() if classes[name] != i][:1]:
        yield (
            f"The class {name!r} keeps its id {classes[name]}, though the input gives it "
            f"{scan.classes[name]}. For the input's ids, build into a new folder."
        )
    splits = {(split or default_split).lower() for split in scan.splits}
    if splits <= _EVALUATION and classes.keys() - scan.classes.keys():
        yield (
            "This evaluation set numbers its classes by itself, so its ids may differ from the "
            "training set's. Name the training dataset with classes=FOLDER."
        )
