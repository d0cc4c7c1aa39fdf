"""The work behind each stage of a build. Prefect's tasks call it; it does not know Prefect."""
