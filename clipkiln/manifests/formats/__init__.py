"""Every format by name, in the order in which detection tries them."""

from clipkiln.manifests.formats import documents, folders, linked, lists, segmentation, tables
from clipkiln.manifests.manifest import Reader

FORMATS: dict[str, Reader] = {
    "videofolder": linked.VideoFolder(),
    "cogvideox": linked.PairedLists(),
    "sam2": segmentation.Segmentation(),
    "sam2_single_object": segmentation.Segmentation(single_object=True),
    "folder": folders.Folder(),
    "frames": folders.Folder(images="frames"),
    "images": folders.Folder(images="stills"),
    "activitynet_captions": documents.ActivityNetCaptions(),
    "activitynet": documents.ActivityNet(),
    "msrvtt": documents.MsrVtt(),
    "json_map": documents.ByName(),
    "open_sora_plan_list": linked.AnnotationIndex(),
    "ucf101": lists.Ucf101("video_list"),
    "video_list": lists.PathList("video_list"),
    "rawframes": lists.PathList("rawframes"),
    "rawframes_offset": lists.PathList("rawframes_offset"),
    "kinetics": tables.KINETICS,
    "ssv2": tables.SSV2,
    "webvid": tables.WEBVID,
    "panda70m": tables.PANDA70M,
    "openvid": tables.OPENVID,
    "open_sora": tables.OPEN_SORA,
    "open_sora_plan": tables.OPEN_SORA_PLAN,
    "csv": tables.AnyTable("csv"),
    "tsv": tables.AnyTable("tsv"),
    "json": tables.AnyTable("json"),
    "jsonl": tables.AnyTable("jsonl"),
    "parquet": tables.AnyTable("parquet"),
    "xlsx": tables.AnyTable("xlsx"),
}
