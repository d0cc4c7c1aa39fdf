"""Precomputed per-video features: reading them, and pooling them to a fixed length."""
