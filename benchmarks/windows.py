"""Window features end to end, against the video model alone plus one decoding.

    python benchmarks/windows.py VIDEOS [--count 4]

The three commands are those of features.py. The model is torchvision's R3D-18, untrained, which
costs what the trained one does. A build's fixed start matters less as `--count` grows.
"""

import argparse
import multiprocessing
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import common
import features

from clipkiln.models.preprocessing import Preprocessing
from clipkiln.util.processes import usable_cores

WINDOW, STRIDE = 16, 12
PREPROCESSING = Preprocessing((128, 171), (112, 112), "bilinear")


def decoding_alone(folder: str) -> None:
    jobs = [(str(path), PREPROCESSING, 1) for path in Path(folder).glob("*.mp4")]
    with multiprocessing.Pool(usable_cores()) as pool:
        lengths = pool.starmap(features.decode, jobs, chunksize=1)
        pool.close()
        pool.join()
    print(sum((frames - WINDOW) // STRIDE + 1 for frames in lengths))


def model_alone(windows: str) -> None:
    import torch
    from torchvision.models.video import r3d_18

    module, batch = r3d_18().eval(), torch.randn(1, 3, WINDOW, *PREPROCESSING.crop)
    torch.set_num_threads(1)
    with ThreadPoolExecutor(usable_cores()) as threads:
        list(threads.map(torch.inference_mode()(lambda _: module(batch)), range(int(windows))))


PARTS = {"--decode": decoding_alone, "--infer": model_alone}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, help="a folder with 720p H.264 MP4 files")
    parser.add_argument("--count", type=int, default=4, help="how many copies to build")
    options = parser.parse_args()
    this = (sys.executable, __file__)
    build = [*common.CLIPKILN, "build", "recipe=activitynet", "device=cpu", "features.length=null"]
    build += ["features.model._target_=torchvision.models.video.r3d_18"]
    build += [f"features.window={WINDOW}", f"features.stride={STRIDE}"]

    with tempfile.TemporaryDirectory() as folder:
        videos = common.videos_of_height(options.videos, 720)
        manifest = common.corpus(videos, options.count, Path(folder, "videos"))
        decoding = features.measured("decoding alone", *this, "--decode", manifest.parent)
        windows = int(decoding[2].split()[-1])
        model = features.measured("model alone", *this, "--infer", windows)
        whole = features.measured("end to end", *build, f"input={manifest}", f"output={folder}/ds")

    clock, cpu = (whole[n] / (model[n] + decoding[n]) for n in (0, 1))
    print(f"{options.count} videos, {windows:,} windows, {usable_cores()} cores")
    print(f"end to end / (model + decoding): {clock:.2f} by the clock, {cpu:.2f} in CPU time")


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in PARTS:
        PARTS[sys.argv[1]](*sys.argv[2:])
    else:
        main()
