"""The Prefect server that a flow reports to."""
