import sys
from typing import Literal

from clipkiln.errors import UsageError
from clipkiln.util.wording import amount, say


def pool(
    *, rgb: str, flow: str, dest: str, output_format: Literal["csv", "pkl", "npy"] = "csv"
) -> int:
    """Pool and join RGB and flow features, as MMAction2's script does.

    Args:
        rgb: The folder of RGB features.
        flow: The folder of flow features.
        dest: The folder to write to. It is created if it is missing.
    """
    from clipkiln.features.merge import list_pairs
    from clipkiln.flows.server.connection import prefect_api

    pairs, rejections = list_pairs(rgb, flow)
    if not pairs and not rejections:
        raise UsageError(f"{rgb} and {flow} hold no .pkl, .npy, .npz or .csv files.")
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
