"""The command line. A command is a function of its name: cyclopts reads its arguments from the
signature and its help from the docstring. It prints with `say`, and may return an exit status.

Commands import what is slow inside the function, so that `--help` is quick.
"""

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import Literal

from cyclopts import App, CycloptsError, Parameter

from clipkiln.errors import ClipkilnError, UsageError, did_you_mean
from clipkiln.flows import server
from clipkiln.util.wording import say

COMMANDS = {
    "demo": "demo",
    "build": "build",
    "plan": "build",
    "scan": "scan",
    "schedule": "build",
    "info": "info",
    "clips": "clips",
    "report": "report",
    "review": "review",
    "verify": "versions",
    "diff": "info",
    "rollback": "versions",
    "recover": "versions",
    "gc": "versions",
    "export": "export",
    "pool": "pool",
    "help": "help",
}
"""The module of each command, in the order of the help."""
_GRACE_SECONDS = 3.5
# Without this, bash puts a space after `key=`, and offers no file where there is no candidate.
_BASH_COMPLETION = """\
_clipkiln_settings() {
  _clipkiln
  if [[ ${COMPREPLY[0]} == *[=./] ]]; then compopt -o nospace; fi
}
complete -o default -F _clipkiln_settings clipkiln"""


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _prepare_process()
    try:
        status = _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 0
    except (ClipkilnError, OSError) as error:
        from clipkiln.files import redact

        first, *rest = map(redact, _explained(error))
        say(f"clipkiln: {first}", *rest, file=sys.stderr)
        return error.exit_status if isinstance(error, ClipkilnError) else 1
    except KeyboardInterrupt:
        say("clipkiln: stopped. Finished work is kept for the next run.", file=sys.stderr)
        return 130


def make_app() -> App:
    app = App(
        "clipkiln",
        "Builds exact, incremental video datasets as WebDataset shards. Start with:\n\n"
        "clipkiln build recipe=t2v input=clips.csv output=ds",
        default_parameter=Parameter(negative=(), allow_repeating=True),
        help_format="plaintext",
    )
    for place, (name, module) in enumerate(COMMANDS.items()):
        app.command(f"clipkiln.cli.{module}:{name}", sort_key=place, version_flags=())
    app.command(completion, sort_key=len(COMMANDS), version_flags=())
    return app


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes commands, keys and values in a shell."""
    app = make_app()
    app.resolved_commands()
    say(*app.generate_completion(shell=shell).splitlines())
    if shell == "bash":
        say(*_BASH_COMPLETION.splitlines())


def _run(words: list[str]) -> int:
    app, names = make_app(), [*COMMANDS, "completion"]
    match words:
        case ["help", name] if name in names:
            words = [name, "--help"]
        case ["build" | "plan", "--help" | "-h", topic]:
            words = ["help", topic]
        case [name, *_] if name not in (*names, "__complete") and not name.startswith("-"):
            raise UsageError(f"Unknown command {name!r}. {did_you_mean(name, names)}")
    if not words or words[0].startswith("-"):
        app.resolved_commands()  # the help shows their docstrings
    if not words:
        with contextlib.redirect_stdout(sys.stderr):
            app.help_print([])
        return 2
    try:
        command, given, _ = app.parse_args(words, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise UsageError(str(error)) from None
    return int(command(*given.args, **given.kwargs) or 0)


def _explained(error: ClipkilnError | OSError) -> list[str]:
    if isinstance(error, ClipkilnError):
        return error.lines()
    where = f"{error.filename}: " if error.filename else ""
    return [f"{where}{error.strerror or error}. Mend that and run the command again."]


def _prepare_process() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    # Importing Prefect makes a million lasting objects, which need not be walked so often.
    gc.set_threshold(100_000)
    server.may_fork = True
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # captions outgrow any other encoding
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")


def _stop(number: int, frame: object) -> None:
    """Interrupts the command, and exits soon whether or not it has cleaned up."""
    deadline = threading.Timer(_GRACE_SECONDS, os._exit, [128 + number])
    deadline.daemon = True
    deadline.start()
    raise KeyboardInterrupt
