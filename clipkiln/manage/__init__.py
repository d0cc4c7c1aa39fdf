"""Compares, checks, restores and deletes the versions of a dataset."""
