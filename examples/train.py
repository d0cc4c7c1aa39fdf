"""Learns which way the demo's balls roll, on any number of processes, and resumes if stopped.

clipkiln demo
torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/train.py demo/datasets/t2v
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import clipkiln


def make_model(classes: int) -> nn.Module:
    return nn.Sequential(
        nn.AdaptiveAvgPool3d((8, 16, 16)),
        nn.Conv3d(3, 16, 3),
        nn.InstanceNorm3d(16),
        nn.ReLU(),
        nn.AdaptiveAvgPool3d((2, 4, 4)),
        nn.Flatten(),
        nn.Linear(16 * 2 * 4 * 4, classes),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small classifier on a t2v dataset.")
    parser.add_argument("dataset", help="one whose manifest has a label column")
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--batch-size", type=int, default=2, help="of each process")
    args = parser.parse_args()
    distributed = "RANK" in os.environ
    if distributed:
        dist.init_process_group("gloo")
    first_rank = not distributed or dist.get_rank() == 0

    data = clipkiln.Dataset(args.dataset)
    if not data.num_classes:
        parser.error(f"{args.dataset} has no classes. Build it from a manifest with labels.")
    loader = clipkiln.Loader(data, args.batch_size, num_workers=1, persistent_workers=True)
    torch.manual_seed(0)
    model = make_model(data.num_classes)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    saved = {"model": model, "optimizer": optimizer, "loader": loader}
    if args.checkpoint.exists():
        for name, state in torch.load(args.checkpoint).items():
            saved[name].load_state_dict(state)
    trained = nn.parallel.DistributedDataParallel(model) if distributed else model

    for epoch in range(loader.epoch, args.epochs):
        loader.set_epoch(epoch)
        losses = []
        for batch in loader:
            scores = trained(batch["video"].transpose(1, 2))  # (B,T,C,H,W) to (B,C,T,H,W)
            loss = nn.functional.cross_entropy(scores, batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            if first_rank:  # a real run would save less often
                partial = args.checkpoint.with_suffix(".partial")
                torch.save({name: part.state_dict() for name, part in saved.items()}, partial)
                partial.replace(args.checkpoint)
        if first_rank and losses:
            print(f"epoch {epoch} loss {sum(losses) / len(losses):.4f}", flush=True)

    if distributed:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
