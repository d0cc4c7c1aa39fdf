"""Reads SMPTE timecodes by the frame rate and the first timecode that a video states."""

from dataclasses import dataclass
from fractions import Fraction

from clipkiln import files
from clipkiln.errors import BadInput, reading_input
from clipkiln.manifests.tabular.times import TIMECODE


@dataclass(frozen=True)
class Clock:
    rate: Fraction
    first: str
    """The timecode of the first frame, as a camera records it."""

    def seconds(self, timecode: str, is_length: bool) -> float:
        """Counts from the first frame. A timecode before `first` was counted from zero."""
        frames = self._frames(timecode)
        first = 0 if is_length else self._frames(self.first)
        return float((frames - first if frames >= first else frames) / self.rate)

    def _frames(self, timecode: str) -> int:
        from timecode import Timecode

        if int(timecode[-2:]) >= round(self.rate):
            cause = f"The timecode {timecode} does not fit {float(self.rate):.5g} frames a second"
            raise BadInput("bad_time", f"{cause}. Write it in seconds.")
        drops = ";" in timecode + self.first
        written = timecode.replace(";", ":")
        return int(Timecode(self.rate, written, force_non_drop_frame=not drops).frame_number)


def clock(path: str) -> Clock:
    import av

    with reading_input(), files.open_parts(path) as stream:
        try:  # No protocol is allowed, so that a playlist cannot open other files.
            options = {"protocol_whitelist": "none"}
            with av.open(stream, "r", container_options=options, metadata_errors="replace") as file:
                tags = (part.metadata.get("timecode", "") for part in (file, *file.streams))
                first = next(filter(TIMECODE.fullmatch, tags), "00:00:00:00")
                return Clock(Fraction(file.streams.video[0].guessed_rate or "none"), first)
        except (av.FFmpegError, IndexError, ValueError):
            raise BadInput("bad_time", "Timecodes need a video with a rate. Check it.") from None
