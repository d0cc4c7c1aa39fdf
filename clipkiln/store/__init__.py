"""The dataset on disk: shards, versions and the builder's notes. docs/format.md describes it."""
