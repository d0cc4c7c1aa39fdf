"""Trains the classifier of train.py with accelerate, and resumes from a checkpoint in mid-epoch.

clipkiln demo
accelerate launch examples/train_accelerate.py demo/datasets/t2v
"""

import argparse
from pathlib import Path

import torch
from accelerate import Accelerator
from train import make_model

import clipkiln


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small classifier on a t2v dataset.")
    parser.add_argument("dataset", help="one whose manifest has a label column")
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint"))
    parser.add_argument("--epochs", type=int, default=12)
    args = parser.parse_args()
    accelerator = Accelerator()

    data = clipkiln.Dataset(args.dataset)
    # The loader shares out the samples itself, so it needs no accelerator.prepare().
    loader = clipkiln.Loader(data, 2, num_workers=1, persistent_workers=True)
    accelerator.register_for_checkpointing(loader)
    model = make_model(data.num_classes)
    model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters(), lr=3e-3))
    if args.checkpoint.exists():
        accelerator.load_state(args.checkpoint)

    for epoch in range(loader.epoch, args.epochs):
        loader.set_epoch(epoch)
        for step, batch in enumerate(loader, 1):
            batch = batch.to(accelerator.device)
            scores = model(batch["video"].transpose(1, 2))  # (B,T,C,H,W) to (B,C,T,H,W)
            loss = torch.nn.functional.cross_entropy(scores, batch["label"])
            optimizer.zero_grad()
            accelerator.backward(loss)
            optimizer.step()
            accelerator.print(f"epoch {epoch} loss {loss.item():.4f}")
            if step % 2 == 0:  # a real run would save less often
                accelerator.save_state(args.checkpoint)
    accelerator.end_training()


if __name__ == "__main__":
    main()
