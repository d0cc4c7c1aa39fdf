"""The Prefect tasks, a file for each stage. No pixels pass between them."""

from clipkiln.util import telemetry

telemetry.switch_off()
