"""Models of both pictures and text: one that describes pictures, and one that embeds either."""

import functools
import threading
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clipkiln.errors import UsageError
from clipkiln.models.base import Model
from clipkiln.models.checkpoints import Checkpoint, first_line
from clipkiln.models.pretrained import load_model
from clipkiln.util.wording import install_extra

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Tensor

    from clipkiln.models.device import Device

Vector = NDArray[np.float32]
Frames = NDArray[np.uint8]
"""RGB, shaped (T, H, W, 3)."""

_BLANK = np.zeros((1, 1, 64, 64, 3), np.uint8)
_starting = threading.Lock()


class ModelWithProcessor(Model):
    """A transformers model with its processor. Nothing loads or runs it before its first use."""

    def __init__(self, checkpoint: Checkpoint, trust_remote_code: bool, dtype: str) -> None:
        super().__init__(str(checkpoint), "transformers", dtype)
        self._checkpoint, self._trust = checkpoint, trust_remote_code
        self._processor: Any = None

    def identity(self) -> Any:
        return type(self).__name__, self._checkpoint.identity()

    def _load(self, auto_class: Any) -> Any:
        from transformers import AutoProcessor

        place = self._checkpoint
        try:
            self._processor = AutoProcessor.from_pretrained(  # type: ignore[no-untyped-call]
                place.root, trust_remote_code=self._trust, **place.options
            )
        except ImportError as error:
            raise UsageError(f"{place}: {first_line(error)}", install_extra("models")) from None
        model, missing = load_model(auto_class, place, self.dtype, self._trust)
        self.require_weights(missing)
        return model

    def _start(self, device: "Device") -> None:
        with _starting:
            self.ready(device)
            self.check(str(device.device))

    def _on_device(self, inputs: Any) -> Any:
        return inputs.to(self.module.device, dtype=self.module.dtype)


class Describer(ModelWithProcessor):
    """An image-text-to-text model, in the precision of its files."""

    serial = True

    def __init__(self, checkpoint: Checkpoint, trust_remote_code: bool, temperature: float) -> None:
        """At a `temperature` of 0 it decodes greedily. Otherwise the frames seed its draws."""
        super().__init__(checkpoint, trust_remote_code, "auto")
        self._temperature = temperature

    def load(self) -> Any:
        from transformers import AutoModelForImageTextToText

        model = self._load(AutoModelForImageTextToText)
        # SmolVLM and its kin would cut each frame into tiles, at many times the cost.
        vars(self._processor.image_processor)["do_image_splitting"] = False
        return model

    def forward(self, *batch: "Tensor", prompt: str = "Describe it.") -> "Tensor":
        """Takes one clip's frames and a limit, and returns the ids of the answer's tokens."""
        (frames,), (limit,) = batch
        content = [{"type": "image", "image": picture} for picture in _pictures(frames)]
        chat = [{"role": "user", "content": [*content, {"type": "text", "text": prompt}]}]
        inputs = self._processor.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )
        seed = zlib.crc32(frames.cpu().numpy().tobytes())
        noise = [_GumbelNoise(self._temperature, seed)] if self._temperature else None
        ids: Tensor = self.module.generate(
            **self._on_device(inputs),
            max_new_tokens=int(limit),
            do_sample=False,
            logits_processor=noise,
        )
        repeats_prompt = not self.module.config.is_encoder_decoder
        return ids[:, inputs["input_ids"].shape[1] :] if repeats_prompt else ids

    def rehearse(self, device: "Device") -> None:
        self.submit(device, _BLANK, np.array([1])).result()

    def describe(
        self, device: "Device", frames: Frames, prompt: str, limit: int
    ) -> tuple[str, bool]:
        """Returns the answer, and whether it was cut off at `limit` tokens."""
        self._start(device)
        answer = functools.partial(self.forward, prompt=prompt)
        (ids,) = device.submit(answer, frames[None], np.array([limit]), serial=True).result()
        ended = int(ids[-1]) in np.atleast_1d(self.module.generation_config.eos_token_id)
        text = str(self._processor.decode(ids, skip_special_tokens=True))
        return text.strip(), len(ids) >= limit and not ended


class _GumbelNoise:
    """Makes greedy decoding a draw at this temperature, without torch's global random state."""

    def __init__(self, temperature: float, seed: int) -> None:
        self._temperature, self._rng = temperature, np.random.default_rng(seed)

    def __call__(self, ids: "Tensor", scores: "Tensor") -> "Tensor":
        return scores + scores.new_tensor(self._rng.gumbel(0, self._temperature, scores.shape))


class DualEncoder(ModelWithProcessor):
    """A model such as CLIP or SigLIP. Its vectors have length 1, so a product is a cosine."""

    def __init__(self, checkpoint: Checkpoint, trust_remote_code: bool) -> None:
        super().__init__(checkpoint, trust_remote_code, "float32")

    def load(self) -> Any:
        from transformers import AutoModel

        return self._load(AutoModel)

    def forward(self, *batch: "Tensor") -> "Tensor":
        inputs = self._processor(images=_pictures(batch[0]), return_tensors="pt")
        return _unit(self.module.get_image_features(**self._on_device(inputs)).pooler_output)

    def rehearse(self, device: "Device") -> None:
        self.submit(device, _BLANK[0]).result()
        self._embed_text(device, "a")

    def embed_pictures(self, device: "Device", frames: Frames) -> Vector:
        """Returns the direction of the mean of the pictures' embeddings."""
        self._start(device)
        each = self.submit(device, np.ascontiguousarray(frames)).result()
        return _unit(each.mean(0)).numpy()

    def embed_text(self, device: "Device", text: str) -> Vector:
        self._start(device)
        return self._embed_text(device, text)

    def _embed_text(self, device: "Device", text: str) -> Vector:
        # SigLIP was trained on padded text, and is far worse without the padding.
        length = self.module.config.text_config.max_position_embeddings
        tokens = self._processor(
            text=[text], padding="max_length", max_length=length, truncation=True
        )

        def encode(*values: "Tensor") -> "Tensor":
            inputs = dict(zip(tokens, values, strict=True))
            return _unit(self.module.get_text_features(**inputs).pooler_output)

        return device.submit(encode, *map(np.array, tokens.values())).result()[0].numpy()


def _pictures(frames: "Tensor") -> "list[Image]":
    from PIL.Image import fromarray

    return [fromarray(frame) for frame in frames.cpu().numpy()]


def _unit(vectors: "Tensor") -> "Tensor":
    import torch

    return torch.nn.functional.normalize(vectors, dim=-1)
