"""The reading side. It imports neither Prefect nor Hydra."""
