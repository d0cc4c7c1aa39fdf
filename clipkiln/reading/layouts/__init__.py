"""A layout gives samples and batches the shape that a recipe's trainer expects."""

from clipkiln.reading.layouts.clip import ClipLayout
from clipkiln.reading.layouts.open_sora_plan import OpenSoraPlanLayout
from clipkiln.reading.layouts.tsn import TsnLayout
from clipkiln.reading.spec import ReadSpec
from clipkiln.reading.table import SampleTable
from clipkiln.store.index import Version
from clipkiln.store.storage import Storage


def make_layout(
    spec: ReadSpec, normalize: bool, storage: Storage, version: Version, table: SampleTable
) -> ClipLayout:
    if spec.layout == "open_sora_plan":
        stills = SampleTable(storage, version, [spec.options["stills_split"]])
        return OpenSoraPlanLayout(spec, normalize, storage, stills)
    if spec.layout == "vos":
        from clipkiln.reading.layouts.objects import VosLayout  # tensordict is slow to import

        return VosLayout(spec, normalize, table)
    return (TsnLayout if spec.layout == "tsn" else ClipLayout)(spec, normalize)
