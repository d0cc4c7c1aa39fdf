"""Runs the batch tasks on a Ray cluster."""
