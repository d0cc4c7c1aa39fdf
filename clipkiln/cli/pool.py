import sys
from typing import Literal

from clipkiln.errors import UsageError
from clipkiln.util.wording import amount, say


def pool(
    *,
    rgb: str | None = None,
    flow: str | None = None,
    dest: str,
    output_format: Literal["csv", "pkl", "npy"] = "csv",
) -> int:
    """Pool and join RGB and flow features, as MMAction2's script does.

    Args:
        rgb: The folder of RGB features.
        flow: The folder of flow features. With only one folder, that stream is pooled alone.
        dest: The folder to write to. It is created if it is missing.
    """
    from clipkiln.features.merge import list_pairs
    from clipkiln.flows.server.connection import prefect_api

    if rgb is None:
        rgb, flow = flow, None
    if rgb is None:
        raise UsageError("There is nothing to pool. Give --rgb, --flow or both.")
    pairs, rejections = list_pairs(rgb, flow)
    if not pairs and not rejections:
        folders = rgb if flow is None else f"{rgb} or {flow}"
        raise UsageError(f"There are no .pkl, .npy, .npz or .csv files in {folders}.")
    total = len(pairs) + len(rejections)
    if pairs:
        with prefect_api() as connect, connect():
            from clipkiln.flows.pool import pool_flow

            rejections += pool_flow(rgb, flow, dest, output_format).rejections
    for rejection in rejections:
        say(f"{rejection} ({rejection.reason})", file=sys.stderr)
    written = amount(total - len(rejections), "file")
    say(f"Wrote {written} to {dest}; {len(rejections):,} failed.")
    return 1 if rejections else 0
