"""The scripts that people write: `scripts.py KIND MANIFEST OUTPUT PROCESSES`.

Each process takes its share of the manifest and writes one tar of JPEG frames, with one thread.
"""

import csv
import multiprocessing
import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import webdataset
from torchvision.io import encode_jpeg

SIZE, FRAMES, STRIDE, SEGMENTS = 256, 16, 3, 8


def middle(total):
    first = (total - (FRAMES - 1) * STRIDE - 1) // 2
    return list(range(first, first + FRAMES * STRIDE, STRIDE))


def square(video):
    height, width = video.shape[-2:]
    side = min(height, width)
    top, left = round((height - side) / 2), round((width - side) / 2)
    return video[..., top : top + side, left : left + side]


def jpegs(video):
    return [data.numpy().tobytes() for data in encode_jpeg(list(video.contiguous()), quality=95)]


def with_decord(path):
    import decord

    reader = decord.VideoReader(path, num_threads=1)
    indices = middle(len(reader))
    video = torch.from_numpy(reader.get_batch(indices).asnumpy()).permute(0, 3, 1, 2)
    del reader
    video = F.interpolate(square(video.float()), (SIZE, SIZE), mode="bilinear")
    return indices, jpegs(video.round().to(torch.uint8))


def with_torchcodec(path):
    from torchcodec.decoders import VideoDecoder

    decoder = VideoDecoder(path, num_ffmpeg_threads=1)
    indices = middle(len(decoder))
    video = square(decoder.get_frames_at(indices).data)
    return indices, jpegs(F.interpolate(video, (SIZE, SIZE), mode="bilinear", antialias=True))


def with_opencv(path):
    """As the Paddle reader: every frame is decoded to RGB, and then eight are chosen."""
    import cv2
    from PIL import Image

    cv2.setNumThreads(1)
    capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    frames = []
    while (read := capture.read())[0]:
        frames.append(read[1][:, :, ::-1])
    part = len(frames) // SEGMENTS
    indices = [number * part + (part - 1) // 2 for number in range(SEGMENTS)]
    scaled = (Image.fromarray(frames[i]).resize((341, 256), Image.BILINEAR) for i in indices)
    video = np.stack([np.asarray(image.crop((58, 16, 282, 240))) for image in scaled])
    return indices, jpegs(torch.from_numpy(video).permute(0, 3, 1, 2))


def work(kind, rows, folder, tar):
    torch.set_num_threads(1)
    read = {"decord": with_decord, "torchcodec": with_torchcodec, "opencv": with_opencv}[kind]
    with open(tar, "wb") as file, webdataset.TarWriter(file) as writer:
        for row in rows:
            indices, images = read(str(folder / row["path"]))
            members = {f"{number:03}.jpg": image for number, image in enumerate(images)}
            meta = {"source": row["path"], "frame_indices": indices}
            key = Path(row["path"]).stem
            writer.write({"__key__": key, "txt": row["caption"], "json": meta, **members})


def main(kind, manifest, output, processes):
    with open(manifest) as file:
        rows = list(csv.DictReader(file))
    Path(output).mkdir()
    # Runs of rows, not every nth: the corpus repeats its videos, which differ in cost.
    shares = np.array_split(rows, int(processes))
    jobs = [
        (kind, share, Path(manifest).parent, Path(output, f"{number}.tar"))
        for number, share in enumerate(shares)
    ]
    with multiprocessing.get_context("fork").Pool(int(processes)) as pool:
        pool.starmap(work, jobs, chunksize=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
