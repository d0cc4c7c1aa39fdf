"""Captions from a model that runs in this process."""

from typing import Self

from clipkiln.annotations.base import Clip
from clipkiln.annotations.captions import Captioner, CaptionerSettings, Reply
from clipkiln.errors import UsageError
from clipkiln.models.checkpoints import find
from clipkiln.models.image_text import Describer


class LocalCaptioner(Captioner):
    def __init__(self, settings: CaptionerSettings, name: str, trust_remote_code: bool) -> None:
        if any(value is not None for value in settings.extra.values()):
            raise UsageError("captioner.extra is sent to a server. Set captioner.url, or drop it.")
        checkpoint = find("captioner.model", name)
        self._model = Describer(checkpoint, trust_remote_code, settings.temperature or 0)
        super().__init__(settings, self._model.identity())

    def __deepcopy__(self, memo: object) -> Self:
        return self  # the model keeps a copy on each processor by itself

    def generate(self, clip: Clip, prompt: str, limit: int) -> Reply:
        return Reply(*self._model.describe(clip.device(), clip.frames, prompt, limit))
