import json
import sys
from argparse import ArgumentParser, Namespace

from clipkiln.cli.arguments import add_json, add_settings, request_from


def add_arguments(parser: ArgumentParser) -> None:
    add_settings(parser)
    add_json(parser)


def run(args: Namespace) -> None:
    from clipkiln.flows.launch import launch

    summary = launch(request_from(args))
    print(summary, file=sys.stderr if args.json else sys.stdout)
    if args.json:
        print(json.dumps(summary.as_json()))
