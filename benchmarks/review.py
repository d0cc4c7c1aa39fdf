"""How long the review page waits for its requests, on a large table of clips.

python benchmarks/review.py --clips 100000 --clips-a-video 500

One video is built, and its record is repeated under other names until the table has that size.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
import common
import httpx
import numpy as np
import psutil
from msgspec.structs import replace

from clipkiln.store import notes, tables
from clipkiln.store.index import open_version
from clipkiln.store.opening import open_storage
from clipkiln.store.storage import STATE

EDITS = 1000
QUERIES = {
    "a late page, by a score": {"sort": "brightness", "offset": 4000},
    "a limit": {"limits": [{"column": "brightness", "low": 128}]},
    "a condition": {"where": "brightness > 128 and caption like '%7%'"},
    "a search for words": {"search": "video 7"},
}


def build(folder: Path, clips: int, clips_a_video: int) -> None:
    rng = np.random.default_rng(0)
    with av.open(str(folder / "noise.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, width=16, height=16)
        for pixels in rng.integers(0, 256, (clips_a_video, 16, 16, 3), "u1"):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode(None))
    common.build(
        f"input={common.corpus([folder / 'noise.mp4'], 1, folder / 'videos')}",
        f"output={folder / 'ds'}", "sampling=tile", "sampling.num_frames=1", "transform=none",
        "text.tokenizer=null", "scores=[brightness]",
    )  # fmt: skip
    storage = open_storage(folder / "ds")
    latest = notes.latest(storage, open_version(storage))
    (record,) = tables.read_outcomes(storage, latest.records)
    records = (
        replace(
            record, key=f"{n:028}", source=f"{n:06}.mp4", files={str(n): str(n)},
            meta=record.meta | {"caption": f"video {n}"},
            clips=[replace(c, scores={"brightness": rng.normal(128, 30)}) for c in record.clips],
        )
        for n in range(clips // clips_a_video)
    )  # fmt: skip
    checksum = tables.write_table(storage, STATE, "records", tables.record_rows(records))
    notes.note_latest(storage, replace(latest, records=STATE, tables={"records": checksum}))
    places = (divmod(n, clips_a_video) for n in range(0, 2 * EDITS, 2))
    rows = [f"{video:06}.mp4,{clip / 25},{(clip + 1) / 25},yes," for video, clip in places]
    (folder / "ds" / "edits.csv").write_text("\n".join(["source,start,end,drop,caption", *rows]))


def measure(server: subprocess.Popen[str], began: float) -> None:
    address, process = httpx.URL(server.stdout.readline().split()[-1]), psutil.Process(server.pid)
    headers = {"Authorization": f"Bearer {address.params['token']}"}
    client = httpx.Client(base_url=address.join("/api"), headers=headers, trust_env=False)

    def post(path: str, **body: Any) -> Any:
        return client.post(path, json=body, timeout=600).raise_for_status().json()

    def timed(name: str, ask: Callable[[], Any], since: tuple[float, float] | None = None) -> Any:
        start, cpu = since or (time.perf_counter(), sum(process.cpu_times()[:2]))
        answer = ask()
        seconds, cpu = time.perf_counter() - start, sum(process.cpu_times()[:2]) - cpu
        print(f"{name:36}{seconds:6.2f} s {cpu:6.2f} CPU s", flush=True)
        return answer

    clip = timed("the start and the first page", lambda: post("clips"), (began, 0))["clips"][1]
    for name, query in QUERIES.items():
        timed(name, lambda query=query: post("clips", **query))
    change = {"span": [clip["start"], clip["end"]], "caption": "new"}
    timed(f"an edit beside {EDITS:,} others", lambda: post(f"clips/{clip['key']}/edit", **change))
    page = post("clips", where="brightness > 166")
    change = {"query": {"where": "brightness > 166"}, "revision": page["summary"]["revision"]}
    name = f"dropping {page['total']:,} clips"
    done = timed(name, lambda: post("edits", edits={"drop": True}, **change))
    timed("undoing that", lambda: post(f"undo/{done['undo']}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clips", type=int, default=10_000)
    parser.add_argument("--clips-a-video", type=int, default=500)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder), args.clips, args.clips_a_video)
        command, began = [*common.CLIPKILN, "review", "ds"], time.perf_counter()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                measure(server, began)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
