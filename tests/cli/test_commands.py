"""The commands as a shell runs them, and what reaches the terminal."""

import ast
import json
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
from helpers import corpus, write_csv, write_video

import clipkiln
from clipkiln.cli import COMMANDS

EXECUTABLE = Path(sysconfig.get_path("scripts"), "clipkiln")
NAME = "a\x1b[2J\x9b\u202e\nFORGED b"


def test_every_command_runs_from_the_installed_executable(build, tmp_path):
    """Those that are slow or never end get as far as their first check. CI runs them whole."""
    for seed in (0, 1):
        build(input=corpus(tmp_path, 1), output=tmp_path / "ds", transform__size=16 + 16 * seed)
    (tmp_path / "empty").mkdir()
    runs = {
        "build": ("output=ds", 0, "Nothing changed"),
        "plan": ("output=ds --json", 0, '"samples"'),
        "scan": ("input=clips.csv", 0, "clip number 0"),
        "info": ("ds", 0, "version 2"),
        "diff": ("ds", 0, "transform.size=32"),
        "verify": ("ds", 0, "whole"),
        "report": ("ds", 0, "ds-report.html"),
        "export": ("ds out", 0, "out"),
        "rollback": ("ds", 0, "version 1"),
        "gc": ("ds --keep 1", 0, "Deleted"),
        "pool": ("--rgb empty --flow empty --dest out", 2, "There are no"),
        "schedule": ("output=ds --every 1h --timezone Mars", 2, "time zone"),
        "demo": (".", 1, "holds other files"),
        "help": ("no_such_key", 2, "Unknown key"),
    }
    others = dict.fromkeys(COMMANDS.keys() - runs, ("no-such-dataset", 1, "no-such-dataset"))
    for name, (words, status, text) in (runs | others).items():
        command = [EXECUTABLE, name, *words.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        shown = done.stdout + done.stderr
        assert done.returncode == status and text in shown and "Traceback" not in shown, shown


def test_no_error_has_a_line_break_of_its_own():
    """It would be printed as `\\n`. Each line of a ClipkilnError is an argument."""
    package = Path(clipkiln.__file__).parent
    found = [
        f"{path}:{node.lineno}"
        for path in (path for part in package.iterdir() for path in (part, *part.rglob("*")))
        if path.suffix == ".py" and "\\n" in (text := path.read_text())
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Raise) and "\\n" in ast.unparse(node)
    ]
    assert not found


def test_names_cannot_drive_the_terminal_or_forge_a_line(cli, tmp_path):
    def run(*words):
        _, out, err = cli(*words)
        assert all(line.isprintable() for line in (out + err).split("\n")), words
        assert "FORGED" in out + err and "\nFORGED" not in out + err, words
        return out

    write_video(tmp_path / f"{NAME}.mp4")
    write_video(tmp_path / "plain.mp4", first_id=50)
    rows = [("plain.mp4", "x", "train"), (f"gone{NAME}.mp4", "x", "train")]
    manifest = write_csv(tmp_path / "clips.csv", rows, ("path", "caption", "split"))
    ds = tmp_path / "ds"
    settings = [f"input={manifest}", f"output={ds}", "text.tokenizer=null", "transform=none"]
    run("build", *settings)  # over max_failed
    run("build", *settings, "max_failed=0.5")
    write_csv(manifest, [*rows, (f"{NAME}.mp4", "x", NAME)], ("path", "caption", "split"))
    run("plan", f"output={ds}")
    run("build", f"output={ds}")
    run("diff", ds)
    run("info", ds)
    run("info", tmp_path / NAME)
    assert json.loads(run("info", ds, "--rejected"))["source"] == f"gone{NAME}.mp4"
    (tmp_path / "rgb").mkdir()
    (tmp_path / "flow").mkdir()
    np.save(tmp_path / "rgb" / f"{NAME}.npy", np.zeros((2, 2)))
    run("pool", "--rgb", tmp_path / "rgb", "--flow", tmp_path / "flow", "--dest", tmp_path / "out")
