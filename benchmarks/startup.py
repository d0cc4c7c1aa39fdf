"""The fixed cost of a build that opens a video, in CPU seconds of all its processes.

    python benchmarks/startup.py [--beside OTHER/.venv/bin/clipkiln] [--rounds 3]

Each build makes one sample of one tiny video, and starts its own Prefect server. The commands take
turns, so that a busy machine slows them alike.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from common import CLIPKILN, write_manifest


def tiny_corpus(folder: Path) -> Path:
    with av.open(str(folder / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 24, width=64, height=48)
        for picture in np.random.default_rng(0).integers(0, 256, (48, 48, 64, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode(None))
    return write_manifest(folder / "clips.csv", [("a.mp4", "Coloured noise.")])


def cpu_seconds(command: list[str], manifest: Path, home: Path) -> float:
    """Builds a new dataset. A build waits for each process that it starts, so all are counted."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"input={manifest}", f"output={folder}/ds", "text.tokenizer=bytes"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(
            [*command, "build", *settings, "transform.size=32"],
            env=env | {"PREFECT_HOME": str(home)},
            capture_output=True,
            text=True,
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", help="another installation's clipkiln command")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    commands = {"this": CLIPKILN} | ({"other": [options.beside]} if options.beside else {})
    cases = ("new Prefect home", "used Prefect home")
    seconds: dict[str, dict[str, list[float]]] = {case: {} for case in cases}
    with tempfile.TemporaryDirectory() as folder:
        manifest = tiny_corpus(Path(folder))
        for number in range(options.rounds):
            for case in cases:
                for name, command in commands.items():
                    cost = cpu_seconds(command, manifest, Path(folder, f"{name}{number}"))
                    seconds[case].setdefault(name, []).append(cost)
    for case, costs in seconds.items():
        medians = {name: statistics.median(values) for name, values in costs.items()}
        line = ", ".join(f"{name} {median:.1f} CPU s" for name, median in medians.items())
        ratio = f" ({medians['this'] / medians['other']:.2f}x)" if options.beside else ""
        print(f"{case}: {line}{ratio}")


if __name__ == "__main__":
    main()
