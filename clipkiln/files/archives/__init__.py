"""Tar, zip and Parquet files as read-only folders: `shard.tar/a.mp4` is the path of a member."""
