"""Sources whose frames are encoded images: a frame folder, a still, or a Paddle pickle."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from av import VideoFrame
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from clipkiln.errors import BadInput
from clipkiln.manifests.media import frame_files
from clipkiln.util import unpickle
from clipkiln.util.heartbeat import beat
from clipkiln.video.source import Source, check_size
from clipkiln.video.timeline import Timeline

# Pillow can also hand a file to other programs (EPS to Ghostscript); these formats never do.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)


class ImageSource(Source):
    decoder = "pillow"

    def __init__(self, names: Sequence[str], read: Callable[[int], bytes], frame_rate: float):
        if not names:
            raise BadInput("empty_file", "it holds no frames. Remove it from the manifest.")
        self.frame_names = names
        self._read = read
        width, height = self._decode(0, read(0)).size
        self.timeline = Timeline.of_images(len(names), frame_rate, (height, width))

    def frames(self, indices: Sequence[int]) -> Iterator[VideoFrame]:
        for index in indices:
            pixels = np.asarray(self._decode(index, self._read(index)))
            yield VideoFrame.from_ndarray(pixels, format="rgb24")

    def jpeg(self, index: int) -> bytes | None:
        data = self._read(index)
        if not data.startswith(b"\xff\xd8"):
            return None
        width, height = self._decode(index, data).size  # a damaged file is never copied
        stored = Image.open(io.BytesIO(data))
        upright = stored.getexif().get(ExifTags.Base.Orientation, 1) == 1
        same = upright and stored.mode == "RGB" and (height, width) == self.timeline.size
        return data if same else None

    def _decode(self, index: int, data: bytes) -> Image.Image:
        beat()
        try:
            image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
            check_size(image.height, image.width)
            if image.mode.startswith("I;16"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            ImageOps.exif_transpose(image, in_place=True)
            return image.convert("RGB")
        except BadInput:
            raise
        except _PILLOW_ERRORS as error:
            cause = "not an image" if isinstance(error, UnidentifiedImageError) else error
            reason = "too_large" if isinstance(error, Image.DecompressionBombError) else "damaged"
            name = self.frame_names[index]
            raise BadInput(reason, f"{name} cannot be read ({cause}). Replace it.") from None


def open_folder(folder: str, frame_rate: float) -> Source:
    names = [os.path.basename(path) for path in frame_files(folder)]
    return ImageSource(names, lambda index: Path(folder, names[index]).read_bytes(), frame_rate)


def open_still(path: str, frame_rate: float) -> Source:
    source = ImageSource(["the image"], lambda _: Path(path).read_bytes(), frame_rate)
    source.frame_names = [os.path.basename(path)]
    source.timeline = replace(source.timeline, still=True)
    return source


def open_pickle(path: str, frame_rate: float) -> Source:
    """Opens a pickled (video id, label, encoded frames), as PaddlePaddle stores Kinetics."""
    match unpickle.loads(Path(path).read_bytes()):
        case (video_id, label, [*frames]) if all(isinstance(frame, bytes) for frame in frames):
            names = [f"frame {index}" for index in range(len(frames))]
            source = ImageSource(names, frames.__getitem__, frame_rate)
            name = video_id.decode(errors="replace") if isinstance(video_id, bytes) else video_id
            source.embedded = (str(name), _class_id(label))
            return source
    raise BadInput(
        "not_a_video", "it is a pickle, but not of (video id, label, [encoded frames]). Remove it."
    )


def _class_id(label: object) -> int | None:
    if isinstance(label, int | np.integer):
        return int(label)
    return int(label) if isinstance(label, str | bytes) and label.isdigit() else None
