"""A torchrun job that notes each step of all ranks, and may have a rank killed after some."""

import json
import os
import signal
import sys
from pathlib import Path

import torch.distributed as dist

import clipkiln

dataset, folder, kill_after = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
dist.init_process_group("gloo")
del os.environ["RANK"], os.environ["WORLD_SIZE"]  # the process group is enough
loader = clipkiln.Loader(clipkiln.Dataset(dataset), 4 // dist.get_world_size(), num_workers=1)
if (folder / "state.json").exists():
    loader.load_state_dict(json.loads((folder / "state.json").read_text()))
for epoch in range(loader.epoch, 2):
    loader.set_epoch(epoch)
    for batch in loader:
        sums = batch["video"].double().sum((1, 2, 3, 4)).tolist()
        step = [None] * dist.get_world_size()
        dist.all_gather_object(step, list(zip(batch["key"], sums, strict=True)))
        if dist.get_rank() == 0:
            with open(folder / "steps.jsonl", "a") as file:
                print(json.dumps([one for share in step for one in share]), file=file)
            (folder / "state.json").write_text(json.dumps(loader.state_dict()))
        dist.barrier()
        kill_after -= 1
        if kill_after == 0 and dist.get_rank() == 1:
            os.kill(os.getpid(), signal.SIGKILL)
dist.destroy_process_group()
