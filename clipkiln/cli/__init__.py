"""The command line. Each command is a module here with `add_arguments(parser)` and `run(args)`.

Modules import what is slow inside `run`, so that `--help` is quick.
"""

import argparse
import atexit
import gc
import importlib
import io
import os
import signal
import sys
import threading
from collections.abc import Sequence

from clipkiln.errors import ClipkilnError, UsageError, did_you_mean

COMMANDS = {
    "demo": "build and read small datasets from generated videos",
    "build": "build a dataset, or refresh it",
    "plan": "show what build would do, and write nothing",
    "scan": "print a manifest's records as they are understood",
    "schedule": "refresh a dataset on a schedule",
    "info": "describe a dataset, or list its rejected records",
    "report": "write an HTML page about a dataset",
    "verify": "check a dataset's shards",
    "diff": "compare two versions of a dataset",
    "rollback": "make an earlier version current",
    "gc": "delete old versions, and the shards that only they use",
    "export": "lay a version out for other readers",
    "pool": "pool and join RGB and flow features, as MMAction2's script does",
}
_GRACE_SECONDS = 3.5


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        if not words or words[0] not in COMMANDS:
            return _no_command(words)
        command = importlib.import_module(f"clipkiln.cli.{words[0]}")
        summary = COMMANDS[words[0]]
        parser = argparse.ArgumentParser(
            f"clipkiln {words[0]}",
            description=f"{summary[0].upper()}{summary[1:]}.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_arguments(parser)
        args = parser.parse_intermixed_args(words[1:])
        if argv is None:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, _stop)
            # Importing Prefect makes a million lasting objects, which need not be walked so often.
            gc.set_threshold(100_000)
            atexit.register(gc.freeze)
            if isinstance(sys.stdout, io.TextIOWrapper):  # captions outgrow any other encoding
                sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
        status = int(command.run(args) or 0)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 0
    except (ClipkilnError, OSError) as error:
        from clipkiln.files import redact

        print(f"clipkiln: {redact(_explained(error))}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("clipkiln: stopped. Finished work is kept for the next run.", file=sys.stderr)
        return 130


def _explained(error: ClipkilnError | OSError) -> str:
    if isinstance(error, ClipkilnError):
        return str(error)
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{error.strerror or error}. Mend that and run the command again."


def _no_command(words: list[str]) -> int:
    if words and not words[0].startswith("-"):
        raise UsageError(f"Unknown command {words[0]!r}. {did_you_mean(words[0], COMMANDS)}")
    parser = argparse.ArgumentParser(
        "clipkiln",
        usage="clipkiln COMMAND ...",
        description="Builds exact, incremental video datasets as WebDataset shards.\n\ncommands:\n"
        + "\n".join(f"  {name:10}{text}" for name, text in COMMANDS.items()),
        epilog="Start with: clipkiln build recipe=t2v input=clips.csv output=ds",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    if parser.parse_args(words).version:
        from importlib.metadata import version

        print(version("clipkiln"))
        return 0
    parser.print_help(sys.stderr)
    return 2


def _stop(number: int, frame: object) -> None:
    """Unwinds, but not for long: every write is atomic, and our processes die with this one."""
    deadline = threading.Timer(_GRACE_SECONDS, os._exit, [128 + number])
    deadline.daemon = True
    deadline.start()
    raise KeyboardInterrupt
