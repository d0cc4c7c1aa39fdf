"""Sources whose frames are encoded images: a frame folder, an image file or a Paddle pickle."""

import contextlib
import io
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from av import VideoFrame
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError

from clipkiln.errors import BadInput
from clipkiln.manifests.media import frame_files, is_animated
from clipkiln.util import unpickle
from clipkiln.util.heartbeat import beat
from clipkiln.video.display import alpha, same_aspect
from clipkiln.video.source import Source, check_size
from clipkiln.video.timeline import Timeline

# Pillow can also hand a file to other programs (EPS to Ghostscript); these formats never do.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_PIXEL_FORMATS = {"RGB": "rgb24", "RGBA": "rgba", "I;16": "gray16le"}
_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)


class ImageSource(Source):
    decoder = "pillow"

    def __init__(self, names: Sequence[str], read: Callable[[int], bytes], frame_rate: float):
        if not names:
            raise BadInput("empty_file", "it holds no frames. Remove it from the manifest.")
        self.frame_names = names
        self._read = read
        first = self._decode(0, read(0))
        self.timeline = Timeline.of_images(len(names), frame_rate, (first.height, first.width))
        self.alpha = alpha(_frame(first)) if first.has_transparency_data else None
        self.deep = first.mode == "I;16"

    def frames(self, indices: Sequence[int]) -> Iterator[VideoFrame]:
        for index in indices:
            image = self._decode(index, self._read(index))
            if not same_aspect((image.height, image.width), self.timeline.size):
                height, width = self.timeline.size
                raise BadInput(
                    "shape_change",
                    f"{self.frame_names[index]} is {image.height}x{image.width}, but the first "
                    f"frame is {height}x{width}. Keep each shape in a folder of its own.",
                )
            yield _frame(image)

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
        with _decoding(self.frame_names[index]):
            image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
            check_size(image.height, image.width)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode[0] not in "IF":
                return _in_colour(image)
            levels = np.asarray(image)
            if not np.array_equal(levels, whole := levels.clip(0, 2**16 - 1).astype(np.uint16)):
                raise BadInput(
                    "unsupported_pixels",
                    f"{self.frame_names[index]} holds values other than whole numbers from 0 to "
                    "65535. Scale them to that range, and save them as 16-bit PNG.",
                )
            return Image.fromarray(whole)


class AnimationSource(Source):
    """An animated WebP or PNG, whose frames are each drawn over those before."""

    decoder = "pillow"

    def __init__(self, path: str, frame_rate: float) -> None:
        """`frame_rate` is for frames that state no duration."""
        self._path = path
        seconds, size = [], (0, 0)
        for image in self._images():
            seconds.append(image.info.get("duration", 0) / 1000 or 1 / frame_rate)
            size = image.height, image.width
            if len(seconds) == 1:
                self.alpha = alpha(_frame(_in_colour(image)))
        times = np.cumsum([0, *seconds])
        end, count = float(times[-1]), len(seconds)
        self.timeline = Timeline(times[:-1], end, np.arange(count) == 0, size, count / end)

    def frames(self, indices: Sequence[int]) -> Iterator[VideoFrame]:
        wanted = set(indices)
        for index, image in zip(range(max(wanted, default=-1) + 1), self._images(), strict=False):
            if index in wanted:
                yield _frame(_in_colour(image))

    def _images(self) -> Iterator[Image.Image]:
        with _decoding("the animation"), Image.open(self._path, formats=_FORMATS) as file:
            check_size(file.height, file.width)
            # A PNG may start with a picture that is only for programs that cannot animate.
            first = 1 if file.info.get("default_image") else 0
            for image in itertools.islice(ImageSequence.Iterator(file), first, None):
                beat()
                image.load()
                yield image


def _in_colour(image: Image.Image) -> Image.Image:
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _frame(image: Image.Image) -> VideoFrame:
    return VideoFrame.from_ndarray(np.asarray(image), _PIXEL_FORMATS[image.mode])


@contextlib.contextmanager
def _decoding(name: str) -> Iterator[None]:
    beat()
    try:
        yield
    except BadInput:
        raise
    except _PILLOW_ERRORS as error:
        cause = "not an image" if isinstance(error, UnidentifiedImageError) else error
        reason = "too_large" if isinstance(error, Image.DecompressionBombError) else "damaged"
        raise BadInput(reason, f"{name} cannot be read ({cause}). Replace it.") from None


def open_folder(folder: str, frame_rate: float) -> Source:
    names = [os.path.basename(path) for path in frame_files(folder)]
    return ImageSource(names, lambda index: Path(folder, names[index]).read_bytes(), frame_rate)


def open_still(path: str, frame_rate: float) -> Source:
    """Opens an image as one frame, or as a clip if it turns out to be animated."""
    if is_animated(path) and len((animation := AnimationSource(path, frame_rate)).timeline) > 1:
        return animation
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
