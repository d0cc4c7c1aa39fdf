"""A dataset in an object store: its files, the writer's lease, and the readers' cache."""
