"""Prefect flows: build (which is also refresh), pool and schedule."""

from clipkiln.util import telemetry

telemetry.switch_off()
