import re
from argparse import ArgumentParser, Namespace
from datetime import timedelta

from clipkiln.cli.arguments import add_settings, request_from
from clipkiln.errors import UsageError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def add_arguments(parser: ArgumentParser) -> None:
    when = parser.add_mutually_exclusive_group(required=True)
    when.add_argument("--cron", help='such as "0 3 * * *"')
    when.add_argument("--every", metavar="TIME", help="such as 30s, 10m, 6h or 1d")
    parser.add_argument("--timezone", default="UTC", help="for --cron, such as Europe/Paris")
    parser.add_argument("--name", help="the deployment's (default: after the output)")
    parser.add_argument("--port", type=int, help="of our own server (default: 4200, or any free)")
    add_settings(parser)


def run(args: Namespace) -> None:
    from clipkiln.flows.schedule import serve

    every = None
    if args.every is not None:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", args.every)
        if not match or float(match[1]) * _UNITS[match[2]] < 1:
            raise UsageError(f"--every is {args.every!r}. Give a time such as 30s, 10m, 6h or 1d.")
        every = timedelta(seconds=float(match[1]) * _UNITS[match[2]])
    serve(request_from(args), args.cron, every, args.timezone, args.name, args.port)
