"""The crops, resizes and flips."""
