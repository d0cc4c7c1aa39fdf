"""How each video model's pipeline turns a caption into the embedding that it was trained with."""

import contextlib
import html
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.models.checkpoints import Checkpoint

PipelineName = Literal[
    "plain", "wan", "cogvideox", "ltx_video", "ltx_condition", "ltx_diffusers", "hunyuan_video",
    "unsupported",
]  # fmt: skip


@dataclass(frozen=True)
class Prompting:
    classes: str = ""
    """A pattern for the names of the diffusers pipelines that work this way."""
    model_type: str | None = None
    """The kind of encoder that it needs, if only one will do."""
    max_length: int = 0
    """The pipeline's own number of rows."""
    prepare: Callable[[str], str] = str
    cropped: int = 0
    """How many leading tokens belong to a template, and are left out of the result."""
    layer: int | None = None
    """The hidden state that is taken, if it is not the last."""
    keeps_padding: bool = False
    """Whether the padding goes through the encoder, and its rows are stored."""
    encoder_masks: bool = True
    denoiser_masks: bool = True
    pooled: bool = False
    """Whether a second encoder, CLIP, adds one vector."""


def _wan_clean(caption: str) -> str:
    import ftfy

    return " ".join(html.unescape(html.unescape(ftfy.fix_text(caption))).split())


# The model was trained on exactly this text, missing spaces included.
_HUNYUAN_TEMPLATE = (
    "<|start_header_id|>system<|end_header_id|>\n\n"
    "Describe the video by detailing the following aspects: "
    "1. The main content and theme of the video."
    "2. The color, shape, size, texture, quantity, text, and spatial relationships of the objects."
    "3. Actions, events, behaviors temporal relationships, physical movement changes of the "
    "objects.4. background environment, light, style and atmosphere."
    "5. camera angles, movements, and transitions used in the video:<|eot_id|>"
    "<|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|>"
)
_UNMASKED_T5 = Prompting(model_type="t5", keeps_padding=True, encoder_masks=False)
_LTX = Prompting("LTX(ImageToVideo|Condition)?Pipeline", "t5", max_length=256, keeps_padding=True)
PROMPTINGS: dict[str, Prompting] = {
    "plain": Prompting(),
    "wan": Prompting(r"Wan\w*", max_length=512, prepare=_wan_clean),
    "cogvideox": replace(
        _UNMASKED_T5, classes=r"CogVideoX\w*", max_length=226, denoiser_masks=False
    ),
    "ltx_condition": replace(_LTX, classes="LTXConditionPipeline"),
    "ltx_video": _LTX,
    # diffusers' port of the text-to-video pipeline differs from the model's own.
    "ltx_diffusers": replace(_UNMASKED_T5, classes="LTX(ImageToVideo)?Pipeline", max_length=128),
    "hunyuan_video": Prompting(
        "HunyuanVideoPipeline",
        model_type="llama",
        max_length=256,
        prepare=_HUNYUAN_TEMPLATE.format,
        cropped=95,
        layer=-3,
        keeps_padding=True,
        pooled=True,
    ),
}


def prompting_for(name: PipelineName | None, encoder: Checkpoint) -> Prompting:
    """Returns the named way of prompting, or raises UsageError if it does not suit `encoder`."""
    remedy = "text.pipeline=plain for its last hidden state"
    if name == "unsupported":
        raise UsageError(
            "text.encoder cannot embed captions as this recipe's model does. Leave that to the "
            f"trainer, import its embeddings with text.embeddings=, or set {remedy}."
        )
    prompting = PROMPTINGS[name or "plain"]
    if name != "plain" and (own := _pipeline_class(encoder)):
        known = next((n for n, one in PROMPTINGS.items() if re.fullmatch(one.classes, own)), None)
        is_other = not re.fullmatch(prompting.classes, own)
        if known and is_other and (name or PROMPTINGS[known].keeps_padding):
            raise UsageError(
                f"{encoder} is part of a {own}, which embeds text in its own way. Set "
                f"text.pipeline={known} text.max_length={PROMPTINGS[known].max_length}, "
                f"or {remedy}."
            )
        if name and not known:
            raise UsageError(
                f"{encoder} is part of a {own}, whose way of embedding text is not supported. "
                f"Import its embeddings with text.embeddings=, or set {remedy}."
            )
    kind = encoder.config().get("model_type")
    if prompting.model_type not in (None, kind):
        raise UsageError(
            f"text.pipeline={name} needs a {prompting.model_type} encoder, but {encoder} is "
            f"{kind}. Name the model's own, or set {remedy}."
        )
    return prompting


def _pipeline_class(encoder: Checkpoint) -> str | None:
    """Names the diffusers pipeline whose folder holds the encoder, if that can be found out."""
    if not os.path.basename(encoder.subfolder or encoder.root).startswith("text_encoder"):
        return None
    root = encoder.root if encoder.revision else os.path.dirname(encoder.root)
    with contextlib.suppress(ClipkilnError):  # a model in the cache must work without the hub
        index = replace(encoder, root=root, subfolder="").config("model_index.json")
        return str(index.get("_class_name", ""))
    return None
