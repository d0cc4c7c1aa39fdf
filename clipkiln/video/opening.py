"""Picks the reader for a source."""

import os

from clipkiln.manifests.media import IMAGE_SUFFIXES
from clipkiln.video.corrections import Corrections
from clipkiln.video.pyav import AvSource
from clipkiln.video.source import Probe, Source


def open_source(
    path: str,
    decoder: str = "pyav",
    folder_fps: float = 24,
    probe: Probe | None = None,
    corrections: Corrections | None = None,
) -> Source:
    return (corrections or Corrections()).apply(_open(path, decoder, folder_fps, probe))


def _open(path: str, decoder: str, folder_fps: float, probe: Probe | None) -> Source:
    suffix = os.path.splitext(path)[1].lower()
    if os.path.isdir(path) or suffix == ".pkl" or suffix in IMAGE_SUFFIXES:
        from clipkiln.video import images  # only these sources pay for importing Pillow

        if os.path.isdir(path):
            return images.open_folder(path, folder_fps)
        return (images.open_pickle if suffix == ".pkl" else images.open_still)(path, folder_fps)
    if decoder == "decord":
        from clipkiln.video.decord import DecordSource

        return DecordSource(path, probe)
    return AvSource(path, probe)
