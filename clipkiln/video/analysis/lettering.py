"""Finds lines of text in a picture, with the detection model in RapidOCR's wheel. None is read."""

import functools
import os
from importlib.metadata import distribution
from importlib.util import find_spec
from typing import Any

import numpy as np

from clipkiln.errors import UsageError
from clipkiln.util.wording import install_extra
from clipkiln.video.analysis.thumbnails import Box, Pictures

_LEAST_CHANCE, _LEAST_SCORE, _GROWTH = 0.3, 0.6, 1.6
# As a share of the picture's side. The model sometimes takes a whole texture for one line.
_MOST_THICKNESS = 0.3


def require_detector() -> None:
    if not (find_spec("rapidocr") and find_spec("onnxruntime")):
        raise UsageError(f"Finding overlays needs RapidOCR. {install_extra('overlays')}")


def find_text(picture: Pictures) -> list[Box]:
    """Returns the box of each line of text that is level or upright, in one RGB picture.

    The picture's sides must be multiples of 32.
    """
    import cv2  # comes with RapidOCR

    cv2.setNumThreads(1)  # each worker has one core
    planes = picture[None, ..., ::-1].transpose(0, 3, 1, 2) / np.float32(127.5) - 1
    chances = _detector().run(None, {"x": planes})[0][0, 0]
    cores = cv2.dilate((chances > _LEAST_CHANCE).astype(np.uint8), np.ones((2, 2), np.uint8))
    boxes = []
    for outline in cv2.findContours(cores, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        corners = cv2.boxPoints(rectangle := cv2.minAreaRect(outline))
        thickness, length = sorted(rectangle[1])
        x, y, across, down = cv2.boundingRect(outline)
        if thickness < 3 or min(across, down) - thickness > 3 + length / 12:
            continue
        inside = np.zeros_like(cores)
        cv2.fillPoly(inside, [corners.astype(np.int32)], (1,))
        # The model marks only the core of a line, which it was trained to shrink by this rule.
        margin = _GROWTH * thickness * length / (2 * (thickness + length))
        edges = np.array([x - margin, y - margin, x + across - 1 + margin, y + down - 1 + margin])
        left, top, right, bottom = (edges.round() / (picture.shape[1::-1] * 2)).clip(0, 1).tolist()
        is_line = min(right - left, bottom - top) < _MOST_THICKNESS
        if is_line and cv2.mean(chances, inside)[0] >= _LEAST_SCORE:
            boxes.append((left, top, right, bottom))
    return sorted(boxes, key=lambda box: box[1])


@functools.cache
def _detector() -> Any:
    """Loads the model by itself, since importing RapidOCR costs as much as twenty detections."""
    require_detector()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this as it is imported
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    (model,) = (file for file in distribution("rapidocr").files or () if file.match("*_det_*.onnx"))
    return onnxruntime.InferenceSession(str(model.locate()), options, ["CPUExecutionProvider"])
