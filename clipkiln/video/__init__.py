"""Probing, decoding, scaling and encoding. Nothing here imports torch."""
