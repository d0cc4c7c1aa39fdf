"""A layout gives samples and batches the shape that a recipe's trainer expects."""

from collections.abc import Callable
from typing import Any

from clipkiln.errors import UsageError
from clipkiln.reading.layouts.clip import ClipLayout
from clipkiln.reading.layouts.open_sora_plan import OpenSoraPlanLayout
from clipkiln.reading.layouts.tsn import TsnLayout
from clipkiln.reading.places import SamplePlaces
from clipkiln.reading.spec import ReadSpec
from clipkiln.store.index import Version
from clipkiln.store.storage import Storage


def make_layout(
    spec: ReadSpec,
    normalize: bool,
    transform: Callable[[Any], Any] | None,
    storage: Storage,
    version: Version,
    places: SamplePlaces,
) -> ClipLayout:
    """`transform` is the user's own, which runs after those of `spec`."""
    if transform is not None and not callable(transform):
        raise TypeError(f"transform is {transform!r}. Give a callable, such as a v2.Compose.")
    if transform is not None and not version.config["frames"]:
        raise UsageError(f"{storage} stores no frames to transform. Leave out transform=.")
    if spec.layout == "open_sora_plan":
        stills = SamplePlaces(storage, version, [spec.options["stills_split"]])
        return OpenSoraPlanLayout(spec, normalize, transform, storage, stills)
    if spec.layout == "vos":
        from clipkiln.reading.layouts.objects import VosLayout  # tensordict is slow to import

        return VosLayout(spec, normalize, transform, places)
    return (TsnLayout if spec.layout == "tsn" else ClipLayout)(spec, normalize, transform)
