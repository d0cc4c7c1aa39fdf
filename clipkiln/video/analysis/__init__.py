"""Measurements of a source's pictures."""
