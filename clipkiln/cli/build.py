import contextlib
import json
import os
import sys
from argparse import ArgumentParser, Namespace

from clipkiln.cli.arguments import add_json, add_settings, request_from


def add_arguments(parser: ArgumentParser) -> None:
    add_settings(parser)
    add_json(parser)


def run(args: Namespace) -> None:
    from clipkiln.flows.server.connection import prefect_api

    # A first build is sure to need Prefect, which can start while we import and scan.
    with prefect_api() if _names_new_folder(args.settings) else contextlib.nullcontext() as connect:
        from clipkiln.flows.launch import launch

        summary = launch(request_from(args), connect)
    print(summary, file=sys.stderr if args.json else sys.stdout)
    if args.json:
        print(json.dumps(summary.as_json()))


def _names_new_folder(words: list[str]) -> bool:
    outputs = (word.removeprefix("output=") for word in words if word.startswith("output="))
    return any("://" not in one and not os.path.exists(os.path.expanduser(one)) for one in outputs)
