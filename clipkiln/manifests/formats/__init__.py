"""Every format by name, in the order in which detection tries them."""

from clipkiln.manifests.formats import (
    cutlists,
    documents,
    folders,
    linked,
    lists,
    segmentation,
    tables,
)
from clipkiln.manifests.manifest import Reader

# These say where their rows are, and would otherwise be taken for ActivityNet or a list of paths.
_FIRST = {name: one for name, one in tables.DATASETS.items() if one.rows or one.line}

FORMATS: dict[str, Reader] = {
    "videofolder": linked.VideoFolder(),
    "cogvideox": linked.PairedLists(),
    "sam2": segmentation.Segmentation(),
    "sam2_single_object": segmentation.Segmentation(single_object=True),
    "folder": folders.Folder(),
    "frames": folders.Folder(images="frames"),
    "images": folders.Folder(images="stills"),
    **_FIRST,
    "label_studio": documents.LabelStudio(),
    "youtube_vis": segmentation.YouTubeVis(),
    "activitynet_captions": documents.ActivityNetCaptions(),
    "activitynet": documents.ActivityNet(),
    "msrvtt": documents.MsrVtt(),
    "json_map": tables.ById("json"),
    "cut_list": cutlists.CutList(),
    "open_sora_plan_list": linked.AnnotationIndex(),
    "ucf101": lists.Ucf101("video_list"),
    "video_list": lists.PathList("video_list"),
    "rawframes": lists.PathList("rawframes"),
    "rawframes_offset": lists.PathList("rawframes_offset"),
    **tables.DATASETS,
    **{
        kind: tables.AnyTable(kind)
        for kind in ("csv", "tsv", "json", "jsonl", "parquet", "xlsx", "pkl")
    },
}
