"""Prefect tasks, one for each stage. They work on batches, and no pixels pass between them."""

from clipkiln.util import telemetry

telemetry.switch_off()
