"""Finds, identifies and runs models. Nothing here imports torch until a model is loaded."""
