"""What each video model needs, and what each trainer does with it, as its recipe's file says."""

import functools
from importlib.resources import files
from typing import Any, Literal

import msgspec
import yaml


class Support(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How one trainer treats a model. The shapes are given where they differ from the model's."""

    stride: int | None = None
    frame_stride: int | None = None
    frame_offset: int | None = None
    rate: Literal["any", "one"] | float = "any"
    """The frame rates that it takes as they are: any, one for all clips, or only this one."""
    script: str | None = None
    """The script that prepares a dataset, where that differs between models."""
    lines: list[str] = []
    """What selects the model in the trainer's command or config."""


class Model(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    recipe: str
    stride: int
    frame_stride: int
    frame_offset: int
    fps: float
    sound: bool
    takes_rate: bool = False
    """Whether the frame rate is an input of the model, so that clips at other rates suit it."""
    trainers: dict[str, Support] = {}
    """The formats whose trainers train this model."""


@functools.cache
def known_models() -> dict[str, Model]:
    """Returns the models by recipe. A recipe is a model's if it has a `_model` section."""
    folder = files("clipkiln") / "conf" / "recipe"
    texts = [file.read_text("utf-8") for file in sorted(folder.iterdir(), key=str)]
    models = [_model(yaml.load(text, yaml.CSafeLoader)) for text in texts if "\n_model:" in text]
    return {model.recipe: model for model in models}


def _model(recipe: dict[str, Any]) -> Model:
    buckets = {"frame_offset": 1} | recipe["transform"]
    values = {key: buckets[key] for key in ("stride", "frame_stride", "frame_offset")}
    values |= {"recipe": recipe["recipe"], "fps": recipe["sampling"]["fps"]}
    values |= {"sound": recipe.get("audio", {}).get("store", False)}
    return msgspec.convert(values | recipe["_model"], Model)
