import json
from argparse import ArgumentParser, Namespace

from clipkiln.cli.arguments import add_json, add_settings, request_from


def add_arguments(parser: ArgumentParser) -> None:
    add_settings(parser)
    add_json(parser)
    parser.add_argument(
        "--seconds", type=float, default=40, metavar="S",
        help="about how long to spend on sources before estimating the rest (default: 40)",
    )  # fmt: skip


def run(args: Namespace) -> None:
    from clipkiln.conf.stored import configure
    from clipkiln.dryrun.estimating import plan_build

    result = plan_build(configure(request_from(args)), args.seconds)
    print(json.dumps(result.as_json(), ensure_ascii=False) if args.json else result)
