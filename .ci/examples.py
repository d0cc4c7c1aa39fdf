"""Runs the `clipkiln` commands in the README's and the docs' code blocks, on the demo's data.

    python .ci/examples.py [PAGE ...]

Each block starts in a new folder that holds the inputs, a dataset `ds` (unless the block begins by
building one), and the page's files: blocks whose first line is a comment such as `# my.yaml`.
A tutorial's blocks share one folder, and its `python` commands are run too. The demo's stand-in
answers for any captioner. To leave a block out,
put `<!-- not run: the reason -->` on the line before it.
"""

import csv
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import openpyxl

import clipkiln
from clipkiln.cli.demo_captioner import describe_ball, serving
from clipkiln.cli.demo_data import generate
from clipkiln.flows.server.connection import prefect_api

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n+)?```\w*\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEVER_RUN = {
    r"://": "it names a server",
    r"runner=ray": "it starts Ray",
    r"^clipkiln (schedule|review)": "it runs until it is stopped",
    r" (DS|DIR)\b| \[--": "it is a synopsis",
}
ALIASES = {
    "webvid.csv": "clips.csv",
    "test.list": "train.list",
    "DAVIS": "vos",
    "anet_anno_action.json": "segments.json",
    "rgb": "features/rgb",
    "flow": "features/flow",
    "rgb_feat": "features/rgb",
    "flow_feat": "features/flow",
    "one_video.mp4": "videos/red_up.mp4",
    "videos/videos": "videos",
}
"""The demo's files, under the names that the docs use."""
ADDED = {
    r"recipe=wan .*input=footage": "transform.size=[160,288]",  # the demo's footage is small
    r"captioner\.model=": "captioner.url=$STAND_IN",
}
"""Settings that are added to the commands that match."""


def make_inputs(folder: Path) -> None:
    generate(folder)
    # The model recipes need a video as large as their smallest bucket, and longer.
    with av.open(folder / "videos/red_up.mp4") as small:
        frames = [frame.reformat(864, 496).to_ndarray(format="rgb24") for frame in small.decode()]
    with av.open(folder / "videos/large.mp4", "w") as large:
        stream = large.add_stream("libx264", 24, {"preset": "ultrafast"}, width=864, height=496)
        for pixels in frames * 2:
            large.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        large.mux(stream.encode(None))
    with open(folder / "clips.csv", newline="") as file:
        header, *rows = csv.reader(file)
    rows = [*rows[::4], ["videos/large.mp4", "A large red ball rolls up.", "up"]]
    with open(folder / "clips.csv", "w", newline="") as file:
        more = [[*row, 5.5, row[0], row[0]] for row in rows]
        csv.writer(file).writerows([[*header, "aesthetic", "depth", "mask"], *more])
    (folder / "edits.csv").write_text("source,start,end,drop,caption\nvideos/large.mp4,,,yes,\n")
    (folder / "val.txt").write_text("red_up\n")
    book = openpyxl.Workbook()
    for row in (["reel", "shot", "Notes"], ["A001", "3", "A red ball."]):
        book.active.append(row)
    book.save(folder / "shots.xlsx")
    make_ucf101(folder)
    for name, target in ALIASES.items():
        (folder / name).symlink_to(folder / target)


def make_ucf101(folder: Path) -> None:
    """Lays the demo's videos out as UCF101 is published."""
    lists = {"classInd": "", "trainlist01": "", "testlist01": ""}
    for number, motion in enumerate(("left", "right"), 1):
        (folder / "UCF-101" / motion).mkdir(parents=True)
        for colour in ("red", "green", "blue"):
            video = folder / f"videos/{colour}_{motion}.mp4"
            (folder / f"UCF-101/{motion}/v_{motion}_{colour}.mp4").symlink_to(video)
        lists["classInd"] += f"{number} {motion}\n"
        lists["trainlist01"] += "".join(
            f"{motion}/v_{motion}_{colour}.mp4 {number}\n" for colour in ("red", "green")
        )
        lists["testlist01"] += f"{motion}/v_{motion}_blue.mp4\n"
    (folder / "ucfTrainTestlist").mkdir()
    for name, text in lists.items():
        (folder / f"ucfTrainTestlist/{name}.txt").write_text(text)


def examples(page: Path) -> list[tuple[list[str], dict[str, str]]]:
    """Each block's commands, with the files that the page shows."""
    blocks = BLOCK.findall(page.read_text())
    named = (re.match(r"# (\w+\.\w+)\n.*", text, re.DOTALL) for _, text in blocks)
    files = {match[1]: match[0] for match in named if match}
    is_tutorial = page.parent.name == "tutorials"
    pattern = r"^(?:clipkiln|python) .*" if is_tutorial else r"^clipkiln .*"
    found = []
    for marker, text in blocks:
        commands = []
        for command in re.findall(pattern, text.replace("\\\n", " "), re.MULTILINE):
            reasons = [why for rule, why in NEVER_RUN.items() if re.search(rule, command)]
            if marker or reasons:
                print(f"not run ({'marked' if marker else reasons[0]}): {command[:70]}")
            else:
                more = (words for rule, words in ADDED.items() if re.search(rule, command))
                commands.append(" ".join([command.partition("  #")[0], *more]))
        if is_tutorial and found:
            found[0][0].extend(commands)
        elif commands:
            found.append((commands, files))
    return found


def run(commands: list[str], files: dict[str, str], scratch: Path) -> bool:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for path in (scratch / "inputs").iterdir():
        if path.name not in files:
            (folder / path.name).symlink_to(path)
    for name, text in files.items():
        (folder / name).write_text(text)
    builds = (command for command in commands if not re.match("clipkiln (scan|help)", command))
    if not re.match(r"clipkiln build .*(recipe=|-c )", next(builds, "")):
        shutil.copytree(scratch / "ds", folder / "ds")
    for command in commands:
        done = subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            print(f"FAILED with status {done.returncode}: {command}\n{done.stderr[-1500:]}")
            return False
    return True


def main() -> int:
    pages = (
        map(Path, sys.argv[1:])
        if sys.argv[1:]
        else [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    )
    blocks = [block for page in pages for block in examples(page)]
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as name, serving(describe_ball) as stand_in:
        scratch = Path(name)
        os.environ["STAND_IN"] = stand_in
        os.environ.pop("PREFECT_API_URL", None)
        if running := os.environ.get("CLIPKILN_TEST_PREFECT_API"):
            os.environ["PREFECT_API_URL"] = running
        os.environ.update(PREFECT_HOME=f"{name}/prefect", XDG_STATE_HOME=f"{name}/state")
        with prefect_api() as connect:
            make_inputs(scratch / "inputs")
            with connect() as server, ThreadPoolExecutor(os.cpu_count()) as pool:
                os.environ["PREFECT_API_URL"] = running or server.api_url
                for seed in (0, 1):  # two versions, for diff and rollback
                    clipkiln.build(
                        input=scratch / "inputs/clips.csv", output=scratch / "ds", seed=seed
                    )
                passed = list(pool.map(lambda block: run(*block, scratch), blocks))
    print(f"{passed.count(True)} of {len(passed)} blocks ran.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
