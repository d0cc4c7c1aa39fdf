"""Finds lines of text in a picture, with the detection model in RapidOCR's wheel. None is read."""

import functools
import os
from importlib.util import find_spec
from typing import Any

from clipkiln.errors import UsageError
from clipkiln.util.wording import install_extra
from clipkiln.video.analysis.thumbnails import Box, Pictures

_LEAST_SCORE = 0.6
# As a share of the picture's side. The model sometimes takes a whole texture for one line.
_MOST_THICKNESS = 0.3


def require_detector() -> None:
    if not (find_spec("rapidocr") and find_spec("onnxruntime")):
        raise UsageError(f"Finding overlays needs RapidOCR. {install_extra('overlays')}")


def find_text(picture: Pictures) -> list[Box]:
    """Returns the box of each line of text that is level or upright, in one RGB picture."""
    found = _detector()(picture[..., ::-1].copy())
    boxes = []
    for corners in () if found.boxes is None else found.boxes:
        across, down = abs(corners[1] - corners[0])
        if min(across, down) <= 2 + max(across, down) / 12:
            left, top = (corners.min(axis=0) / picture.shape[1::-1]).tolist()
            right, bottom = (corners.max(axis=0) / picture.shape[1::-1]).tolist()
            if min(right - left, bottom - top) < _MOST_THICKNESS:
                boxes.append((left, top, right, bottom))
    return boxes


@functools.cache
def _detector() -> Any:
    require_detector()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this as it is imported
    from rapidocr import RapidOCR

    return RapidOCR(
        params={
            "Global.use_cls": False,
            "Global.use_rec": False,
            "Global.use_vertical_padding": False,
            "Global.log_level": "error",
            "Det.limit_side_len": 32,  # its default enlarges every picture
            "Det.box_thresh": _LEAST_SCORE,
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            "EngineConfig.onnxruntime.inter_op_num_threads": 1,
        }
    )
