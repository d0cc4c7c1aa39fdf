import sys
from argparse import ArgumentParser, Namespace

from clipkiln.errors import UsageError
from clipkiln.util.wording import amount


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--rgb", required=True, metavar="DIR", help="the RGB features")
    parser.add_argument("--flow", required=True, metavar="DIR", help="the flow features")
    parser.add_argument("--dest", required=True, metavar="DIR", help="created if it is missing")
    parser.add_argument("--output-format", choices=["csv", "pkl", "npy"], default="csv")


def run(args: Namespace) -> int:
    from clipkiln.features.merge import list_pairs
    from clipkiln.flows.server.connection import prefect_api

    pairs, rejections = list_pairs(args.rgb, args.flow)
    if not pairs and not rejections:
        raise UsageError(f"{args.rgb} and {args.flow} hold no .pkl, .npy, .npz or .csv files.")
    total = len(pairs) + len(rejections)
    if pairs:
        with prefect_api() as connect, connect():
            from clipkiln.flows.pool import pool_flow

            rejections += pool_flow(args.rgb, args.flow, args.dest, args.output_format).rejections
    for rejection in rejections:
        print(f"{rejection} ({rejection.reason})", file=sys.stderr)
    written = amount(total - len(rejections), "file")
    print(f"Wrote {written} to {args.dest}; {len(rejections):,} failed.")
    return 1 if rejections else 0
