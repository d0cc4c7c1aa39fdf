"""Trains the classifier of train.py with Lightning, and resumes from a checkpoint in mid-epoch.

clipkiln demo
python examples/train_lightning.py demo/datasets/t2v --devices 2
"""

import argparse
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from train import make_model

import clipkiln


class Classifier(lightning.LightningModule):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.model = make_model(classes)

    def training_step(self, batch, _):
        scores = self.model(batch["video"].transpose(1, 2))  # (B,T,C,H,W) to (B,C,T,H,W)
        loss = torch.nn.functional.cross_entropy(scores, batch["label"])
        self.log("loss", loss, batch_size=len(scores), prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=3e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small classifier on a t2v dataset.")
    parser.add_argument("dataset", help="one whose manifest has a label column")
    parser.add_argument("--checkpoints", type=Path, default=Path("checkpoints"))
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--devices", type=int, default=1)
    args = parser.parse_args()

    data = clipkiln.Dataset(args.dataset)
    loader = clipkiln.Loader(data, 2, num_workers=1, persistent_workers=True)
    trainer = lightning.Trainer(
        devices=args.devices,
        max_epochs=args.epochs,
        logger=False,
        callbacks=[ModelCheckpoint(args.checkpoints, every_n_train_steps=5, save_last=True)],
    )
    last = args.checkpoints / "last.ckpt"
    # Lightning sets the loader's epoch, and keeps its place in each checkpoint.
    model = Classifier(data.num_classes)
    trainer.fit(model, loader, ckpt_path=last if last.exists() else None)


if __name__ == "__main__":
    main()
