"""Finds out what has changed since the last run."""
