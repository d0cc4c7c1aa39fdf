"""What is computed or decided about each clip: its caption, scores and embedding, and edits."""

from clipkiln.annotations.base import Annotator, Clip, Score

__all__ = ["Annotator", "Clip", "Score"]
