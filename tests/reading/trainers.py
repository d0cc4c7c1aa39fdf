"""A job under Lightning or accelerate that notes each rank's batches, and resumes in mid-epoch."""

import json
import os
import sys
from pathlib import Path

import torch

import clipkiln

library, dataset, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])


def note(run, batch):
    sums = batch["video"].double().sum((1, 2, 3, 4)).round(decimals=3).tolist()
    with open(folder / f"{run}-{torch.distributed.get_rank()}.jsonl", "a") as file:
        print(json.dumps([batch["key"], sums]), file=file)


def new_loader():
    return clipkiln.Loader(clipkiln.Dataset(dataset), 2, num_workers=1, persistent_workers=True)


def with_lightning():
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Noting(lightning.LightningModule):
        def __init__(self, run):
            super().__init__()
            self.run, self.layer = run, torch.nn.Linear(1, 1)

        def training_step(self, batch, _):
            note(self.run, batch)
            return self.layer(batch["video"].mean().view(1)).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0)

    def fit(run, loader, checkpoint=None, callbacks=()):
        options = {"logger": False, "enable_progress_bar": False, "callbacks": list(callbacks)}
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=2,
            max_epochs=3,
            enable_checkpointing=bool(callbacks),
            **options,
        )
        trainer.fit(Noting(run), loader, ckpt_path=checkpoint)

    # As when Lightning starts the processes: no rank is known before the first fit.
    rank = os.environ.pop("RANK")
    loader = new_loader()
    os.environ["RANK"] = rank
    steps = ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)
    epochs = ModelCheckpoint(folder, "{epoch}", save_top_k=-1)
    fit("whole", loader, callbacks=[steps, epochs])
    for done, name in ((2, "step=2"), (7, "step=7"), (10, "step=10"), (5, "epoch=0")):
        fit(done, new_loader(), folder / f"{name}.ckpt")


def with_accelerate():
    from accelerate import Accelerator
    from accelerate.utils import send_to_device

    for run in ("whole", 2, 7, 10, 5):
        accelerator = Accelerator(cpu=True)
        loader, steps = accelerator.prepare(new_loader()), 0
        accelerator.register_for_checkpointing(loader)
        if run != "whole":
            accelerator.load_state(folder / f"step{run}")
        for epoch in range(loader.epoch, 3):
            loader.set_epoch(epoch)
            for batch in loader:
                note(run, send_to_device(batch, accelerator.device))
                steps += 1
                if run == "whole":
                    accelerator.save_state(folder / f"step{steps}")
        accelerator.wait_for_everyone()


{"lightning": with_lightning, "accelerate": with_accelerate}[library]()
scores = clipkiln.VideoScores()
for batch in clipkiln.Loader(clipkiln.Dataset(dataset), 2, shuffle=False, num_workers=0):
    scores.add(batch, torch.ones(len(batch["key"]), 1))
assert scores.average().views.tolist() == [1] * 23
torch.distributed.destroy_process_group()
