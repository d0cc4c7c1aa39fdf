from clipkiln.engine.publish.summary import Summary
from clipkiln.engine.run import Run
from clipkiln.tasks.stage import stage


@stage
def publish(run: Run) -> Summary:
    """Makes the new version current, if it differs from the last."""
    return run.publish()
