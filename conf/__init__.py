"""Hydra's config groups, their typed schema, and how a user's settings are laid over them."""
