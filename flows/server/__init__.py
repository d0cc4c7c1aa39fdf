"""The Prefect server that a flow reports to."""

may_fork = False
"""Set by the command line. A user's own process may hold what a fork does not survive."""
