"""What is computed or decided about each clip: its caption, scores and embedding, and edits."""

from clipkiln.annotations.scores import Score

__all__ = ["Score"]
