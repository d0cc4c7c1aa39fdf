"""Counts the outcomes, packs the shards and writes the next version."""
