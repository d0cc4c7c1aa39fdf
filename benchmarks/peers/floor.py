"""The floor: `floor.py PLAN PROCESSES` decodes the packets that a job needs, and nothing else.

The plan, made beforehand and not timed, says where to seek and which frames are wanted. Frames
that are neither wanted nor referred to are skipped. Nothing is probed, scaled or written.
"""

import json
import multiprocessing
import sys

import av


def plan(path, choose):
    """The arguments of `decode`, for each key frame that a chosen frame follows."""
    with av.open(path, container_options={"codec_whitelist": "none"}) as container:
        packets = [(p.pts, p.is_keyframe) for p in container.demux(video=0) if p.size]
    times, groups = sorted(pts for pts, _ in packets), {}
    for wanted in (times[index] for index in choose(len(times))):
        start = max(pts for pts, key in packets if key and pts <= wanted)
        groups.setdefault(start, []).append(wanted)
    return [(path, start, wanted) for start, wanted in groups.items()]


def decode(path, start, wanted):
    unfed, found = set(wanted), 0
    with av.open(path, container_options={"codec_whitelist": "none"}) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        codec.thread_count = 1
        container.seek(start, stream=stream)
        for packet in container.demux(stream):
            codec.skip_frame = "DEFAULT" if packet.pts in unfed else "NONREF"
            unfed.discard(packet.pts)
            frames = codec.decode(packet) + ([] if unfed else codec.decode(None))
            found += sum(frame.pts in wanted for frame in frames)
            if not unfed:
                break
    assert found == len(wanted), path


if __name__ == "__main__":
    with open(sys.argv[1]) as file, multiprocessing.Pool(int(sys.argv[2])) as pool:
        pool.starmap(decode, json.load(file), chunksize=4)
