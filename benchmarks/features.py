"""Frame features end to end, against the model alone plus the decoding alone.

    python benchmarks/features.py VIDEOS

Each of the three is a whole command that may use every core. The decoding is clipkiln's own, of
just the frames that are used, and the model is timm's, on a batch that is already in memory.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import common

from clipkiln.models.checkpoints import find
from clipkiln.models.preprocessing import Preprocessing
from clipkiln.util.processes import usable_cores

TARGET = 1.2
BATCH = 8


def decode(path: str, preprocessing: Preprocessing, every: int) -> int:
    from clipkiln.geometry import Geometry
    from clipkiln.video.opening import open_source
    from clipkiln.video.scaler import scale

    with open_source(path, "pyav", 24) as source:
        geometry = preprocessing.plan(Geometry(source.timeline.size))
        indices = range(0, len(source.timeline), every)
        for frame in source.frames(indices):
            scale(frame, source.orientation, geometry, "rgb24").to_ndarray()
    return len(indices)


def decoding_alone(model: str, folder: str, every: str) -> None:
    preprocessing = Preprocessing.of_timm(find("--model", model).config())
    jobs = [(str(path), preprocessing, int(every)) for path in Path(folder).glob("*.mp4")]
    with multiprocessing.Pool(usable_cores()) as pool:
        print(sum(pool.starmap(decode, jobs, chunksize=1)))
        pool.close()
        pool.join()


def model_alone(model: str, frames: str) -> None:
    import timm
    import torch

    module = timm.create_model(f"hf-hub:{model}", pretrained=True, num_classes=0).eval()
    module.to(memory_format=torch.channels_last)
    batch = torch.randn(BATCH, *module.pretrained_cfg["input_size"])
    batch = batch.contiguous(memory_format=torch.channels_last)

    @torch.inference_mode()
    def infer(done: int) -> None:
        module(batch[: int(frames) - done])

    # A batch to a core: torch's own threads spin while they wait, which would flatter the ratio.
    torch.set_num_threads(1)
    with ThreadPoolExecutor(usable_cores()) as threads:
        list(threads.map(infer, range(0, int(frames), BATCH)))


PARTS: dict[str, Callable[..., None]] = {"--decode": decoding_alone, "--infer": model_alone}


def measured(name: str, *command: object) -> tuple[float, float, str]:
    """Seconds on the clock, CPU seconds and the output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    timing = common.timed(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{name:<15}{timing.seconds:8.1f} s{cpu:8.1f} CPU s", flush=True)
    return timing.seconds, cpu, timing.output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, help="a folder of MP4 files")
    parser.add_argument("--count", type=int, default=150, help="how many copies to build")
    parser.add_argument("--height", type=int, default=720, help="of the videos to use")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k")
    parser.add_argument("--every", type=int, default=16)
    options = parser.parse_args()
    videos = common.videos_of_height(options.videos, options.height)
    this = (sys.executable, __file__)
    build = [*common.CLIPKILN, "build", "recipe=activitynet", "device=cpu"]
    build += [f"features.model={options.model}", f"features.every={options.every}"]

    with tempfile.TemporaryDirectory() as folder:
        first = common.corpus(videos, 1, Path(folder, "first"))
        common.timed([*build, f"input={first}", f"output={folder}/warm"])  # fetches the model
        manifest = common.corpus(videos, options.count, Path(folder, "videos"))
        decoding = measured(
            "decoding alone", *this, "--decode", options.model, manifest.parent, options.every
        )
        frames = int(decoding[2].split()[-1])
        model = measured("model alone", *this, "--infer", options.model, frames)
        whole = measured("end to end", *build, f"input={manifest}", f"output={folder}/ds")

    if f" {frames:,} frames" not in whole[2]:
        sys.exit(f"The build did not decode the same {frames:,} frames:\n{whole[2]}")
    print(f"{options.count} videos, {frames:,} frames, {usable_cores()} cores")
    print(
        f"end to end / (model + decoding): {whole[0] / (model[0] + decoding[0]):.2f} by the clock "
        f"(target: at most {TARGET}), {whole[1] / (model[1] + decoding[1]):.2f} in CPU time"
    )


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in PARTS:
        PARTS[sys.argv[1]](*sys.argv[2:])
    else:
        main()
