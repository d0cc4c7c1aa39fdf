"""Reads SRT and WebVTT subtitles."""

import html
import re
from collections.abc import Sequence
from typing import NamedTuple

from clipkiln import files
from clipkiln.errors import BadInput, ClipkilnError
from clipkiln.manifests.tabular.times import seconds
from clipkiln.manifests.text import read_lines

SUFFIXES = (".srt", ".vtt")
SUBTITLES = "subtitles"
"""The clips' column, and the file's role in a record."""


class Cue(NamedTuple):
    start_seconds: float
    end_seconds: float
    text: str


def read_cues(path: str) -> list[Cue]:
    """Returns the cues in order, without markup and without lines that only scroll on."""
    import webvtt

    try:
        # SRT is WebVTT without the first line, and with commas in its times.
        lines = [n.replace(",", ".") if "-->" in n else n for _, n in read_lines(path)]
        written = re.sub(r"\n\s+\n(?=[0-9]+\n)", "\n\n", "".join(lines))
        captions = webvtt.from_string(f"WEBVTT\n\n{written}".encode().decode()).captions
        if not captions and written.strip()[:6] not in ("", "WEBVTT"):
            raise ValueError("it has no times")
    except (ClipkilnError, ValueError, webvtt.errors.MalformedCaptionError) as error:
        raise BadInput("bad_subtitles", f"{files.name(path)}: {error}. Save it again.") from None
    cues: list[Cue] = []
    shown: list[str] = []
    for before, caption in zip([None, *captions], captions, strict=False):
        text = html.unescape(re.sub(r"\{\\[^}]*\}", "", caption.text))
        lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
        scrolls = before and before.end >= caption.start
        if new := [line for line in lines if not (scrolls and line in shown)]:
            start, end = (seconds(time, "time") or 0 for time in (caption.start, caption.end))
            cues.append(Cue(start, end, " ".join(new)))
        shown = lines
    return sorted(cues)


def text_between(cues: Sequence[Cue], start_seconds: float, end_seconds: float) -> str:
    """Joins the cues that lie at least half in the span, or fill half of it."""
    return " ".join(
        text
        for start, end, text in cues
        if 2 * (min(end, end_seconds) - max(start, start_seconds))
        >= min(end - start, end_seconds - start_seconds)
    )
