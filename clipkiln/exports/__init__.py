"""Lays a dataset out as other programs read it."""
