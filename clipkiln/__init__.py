"""Exact, incremental video datasets as WebDataset shards."""
