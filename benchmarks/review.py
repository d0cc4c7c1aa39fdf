"""How long the review page waits for its requests, on a large dataset of tiny clips.

python benchmarks/review.py --clips 100000
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import av
import common
import httpx
import numpy as np

CLIPS_A_VIDEO, EDITS = 500, 1000
QUERIES = {
    "first page": {},
    "a late page, by a score": {"sort": "brightness", "offset": 4000},
    "a condition": {"where": "brightness > 128 and caption like '%7%'"},
    "a search for words": {"search": "video 7"},
}


def build(folder: Path, clips: int) -> None:
    with av.open(str(folder / "noise.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, width=16, height=16)
        for pixels in np.random.default_rng(0).integers(0, 256, (CLIPS_A_VIDEO, 16, 16, 3), "u1"):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode(None))
    manifest = common.corpus([folder / "noise.mp4"], clips // CLIPS_A_VIDEO, folder / "videos")
    common.build(
        f"input={manifest}", f"output={folder / 'ds'}", "sampling=tile", "sampling.num_frames=1",
        "transform=none", "frames=npy", "text.tokenizer=null", "scores=[brightness]",
    )  # fmt: skip
    rows = [f"{n % 10:06}.mp4,{n // 10 / 5},{n // 10 / 5 + 0.04},yes," for n in range(EDITS)]
    (folder / "edits.csv").write_text("\n".join(["source,start,end,drop,caption", *rows]))


def measure(address: httpx.URL) -> None:
    headers = {"Authorization": f"Bearer {address.params['token']}"}
    client = httpx.Client(base_url=address.join("/api"), headers=headers, trust_env=False)
    clip = client.get("clips", timeout=60).json()["clips"][1]
    change = {"span": [clip["start"], clip["end"]], "drop": True}
    requests = {name: client.build_request("GET", "clips", params=q) for name, q in QUERIES.items()}
    requests["a clip's video"] = client.build_request("GET", f"clips/{clip['key']}/video")
    requests[f"an edit beside {EDITS:,} others"] = client.build_request(
        "POST", f"clips/{clip['key']}/edit", json=change
    )
    for name, request in requests.items():
        seconds = [
            client.send(request).raise_for_status().elapsed.total_seconds() for _ in range(5)
        ]
        print(f"{name:30}{1000 * np.median(seconds):7.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clips", type=int, default=10_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder), args.clips)
        command, start = [*common.CLIPKILN, "review", "ds"], time.perf_counter()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = httpx.URL(server.stdout.readline().split()[-1])
                print(f"{'start':30}{time.perf_counter() - start:7.1f} s")
                measure(address)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
