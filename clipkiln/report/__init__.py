"""One self-contained HTML page about a version of a dataset."""
