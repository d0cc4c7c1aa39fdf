"""Any transformers text encoder."""

from typing import TYPE_CHECKING, Any

import numpy as np

from clipkiln.errors import UsageError
from clipkiln.models import pretrained
from clipkiln.models.base import Model
from clipkiln.models.checkpoints import Checkpoint

if TYPE_CHECKING:
    from torch import Tensor

    from clipkiln.models.device import Device


class TextEncoder(Model):
    def __init__(
        self,
        checkpoint: Checkpoint,
        dtype: str,
        max_length: int,
        trust_remote_code: bool,
        layer: int | None = None,
    ) -> None:
        """`layer` is the hidden state to give, if it is not the last."""
        super().__init__(str(checkpoint), "transformers", dtype, max_length)
        self._checkpoint, self._max_length, self._trust = checkpoint, max_length, trust_remote_code
        self._layer = layer
        config = checkpoint.config()
        config = config.get("text_config") or config
        self.vocabulary: int | None = config.get("vocab_size")
        limit = config.get("max_position_embeddings") or config.get("n_positions")
        if limit and max_length > limit and "relative_attention_num_buckets" not in config:
            raise UsageError(
                f"{checkpoint} reads at most {limit} tokens, but text.max_length is {max_length}. "
                f"Set text.max_length={limit}."
            )

    def identity(self) -> Any:
        return self._checkpoint.identity(), self.dtype, self._trust

    def load(self) -> Any:
        import transformers

        config = pretrained.load_config(self._checkpoint, self._trust)
        # The first leaves T5's decoder on the disk.
        auto_class: Any = transformers.AutoModelForTextEncoding
        own_code = self._trust and hasattr(config, "auto_map")
        if own_code or type(config) not in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING:
            auto_class = transformers.AutoModel
        model, missing = pretrained.load_model(
            auto_class, self._checkpoint, self.torch_dtype(), self._trust
        )
        unused = ("pooler.", "decoder.", "vision_model.", "visual")
        self.require_weights([name for name in missing if not name.startswith(unused)])
        if model.config.is_encoder_decoder and hasattr(model, "decoder"):
            return model.get_encoder()
        return getattr(model, "text_model", model)

    def forward(self, *batch: "Tensor") -> "Tensor":
        ids, mask = batch
        if self._layer is None:
            states: Tensor = self.module(input_ids=ids, attention_mask=mask).last_hidden_state
        else:
            output = self.module(input_ids=ids, attention_mask=mask, output_hidden_states=True)
            states = output.hidden_states[self._layer]
        return states.float()

    def rehearse(self, device: "Device") -> None:
        ones = np.ones((1, self._max_length), np.int64)
        self.submit(device, ones * 3, ones).result()  # lower ids pad, and take no position


class PooledEncoder(TextEncoder):
    """CLIP's text model, giving its one vector for a whole caption."""

    def forward(self, *batch: "Tensor") -> "Tensor":
        pooled: Tensor = self.module(input_ids=batch[0]).pooler_output
        return pooled.float()
