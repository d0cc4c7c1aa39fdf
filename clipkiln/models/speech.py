"""Models of speech: one that finds where a voice is, and one that writes down what it says."""

import functools
import importlib.metadata
import logging
import warnings
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from clipkiln.errors import UsageError
from clipkiln.models.checkpoints import Checkpoint
from clipkiln.models.image_text import ModelWithProcessor
from clipkiln.util.wording import install_extra

if TYPE_CHECKING:
    from torch import Tensor

    from clipkiln.models.device import Device

RATE = 16_000
Sound = NDArray[np.float32]
"""One channel at RATE, from -1 to 1."""

LONGEST_SECONDS = 28
"""Whisper hears 30 seconds at once."""
_TOKENS_A_SECOND = 15
_NO_SPEECH = 0.8
"""Whisper gave a few short words up to 0.7, and chords that pass for a voice about 0.9."""


class VoiceDetector:
    """Silero's detector, on the CPU. It keeps state, so each thread needs a copy of its own."""

    def __init__(self) -> None:
        try:
            self.version = importlib.metadata.version("silero-vad").partition(".")[0]
        except importlib.metadata.PackageNotFoundError:
            raise UsageError(
                f"transcriber.model needs silero-vad. {install_extra('speech')}"
            ) from None

    @functools.cached_property
    def _find(self) -> Any:
        import torch

        threads = torch.get_num_threads()
        import silero_vad

        torch.set_num_threads(threads)  # importing it leaves torch with one
        with warnings.catch_warnings(action="ignore"):  # about TorchScript's deprecation
            model = silero_vad.load_silero_vad()
        return functools.partial(silero_vad.get_speech_timestamps, model=model)

    def voiced(self, sound: Sound) -> list[tuple[int, int]]:
        """Returns the first and last sample of each stretch with a voice."""
        import torch

        found = self._find(torch.from_numpy(sound), max_speech_duration_s=LONGEST_SECONDS)
        return [(stretch["start"], stretch["end"]) for stretch in found]


class Recognizer(ModelWithProcessor):
    """A speech-to-text model of transformers, such as Whisper or wav2vec 2.0."""

    serial = True

    def __init__(self, checkpoint: Checkpoint, trust: bool, language: str | None) -> None:
        super().__init__(checkpoint, trust, "float32")
        self._language = language

    def identity(self) -> Any:
        return super().identity(), self._language

    def load(self) -> Any:
        from transformers import AutoModelForCTC, AutoModelForSpeechSeq2Seq

        # Whisper's own `generate` makes it warn, of arguments that are not ours.
        logging.getLogger("transformers.generation.utils").setLevel(logging.ERROR)
        generates = self._checkpoint.config().get("is_encoder_decoder")
        return self._load(AutoModelForSpeechSeq2Seq if generates else AutoModelForCTC)

    def require_weights(self, missing: list[str]) -> None:
        super().require_weights([name for name in missing if "masked_spec_embed" not in name])

    def forward(self, *batch: "Tensor") -> "Tensor":
        """Takes one stretch of sound, and returns the ids of its words' tokens."""
        sound, model = batch[0][0].cpu().numpy(), self.module
        inputs = self._on_device(
            self._processor.feature_extractor(
                sound, sampling_rate=RATE, return_attention_mask=True, return_tensors="pt"
            )
        )
        if not model.config.is_encoder_decoder:
            return cast("Tensor", model(inputs["input_values"]).logits.argmax(-1))
        options: dict[str, Any] = {"max_length": 20 + _TOKENS_A_SECOND * len(sound) // RATE}
        if getattr(model.generation_config, "is_multilingual", False):
            options |= {"task": "transcribe", "language": self._language}
        if model.config.model_type == "whisper":
            inputs = {"encoder_outputs": model.get_encoder()(inputs["input_features"])}
            if self._no_speech(inputs["encoder_outputs"]) > _NO_SPEECH:
                return batch[0][:, :0].long()
        return cast("Tensor", model.generate(**inputs, **options))

    def _no_speech(self, encoded: Any) -> float:
        """Returns Whisper's own probability that nobody speaks, which is its first prediction."""
        config = self.module.generation_config
        start = encoded.last_hidden_state.new_tensor([[config.decoder_start_token_id]]).long()
        logits = self.module(encoder_outputs=encoded, decoder_input_ids=start).logits
        return float(logits[0, 0].softmax(-1)[config.no_timestamps_token_id - 1])

    def rehearse(self, device: "Device") -> None:
        self.submit(device, np.zeros((1, RATE // 4), np.float32)).result()

    def transcribe(self, device: "Device", sound: Sound) -> str:
        self._start(device)
        (ids,) = self.submit(device, sound[None]).result()
        # Without its padding tokens, a CTC model's double letters would merge.
        skips = self.module.config.is_encoder_decoder
        options = {"skip_special_tokens": skips, "clean_up_tokenization_spaces": False}
        return str(self._processor.tokenizer.decode(ids, **options))
