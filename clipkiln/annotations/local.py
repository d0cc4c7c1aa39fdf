"""Captions from a model that runs in this process."""

from typing import Self

from clipkiln.annotations.base import Clip, Values
from clipkiln.annotations.captions import Captioner, CaptionerSettings, accepted
from clipkiln.models.checkpoints import find
from clipkiln.models.image_text import Describer


class LocalCaptioner(Captioner):
    def __init__(self, settings: CaptionerSettings, name: str, trust_remote_code: bool) -> None:
        checkpoint = find("captioner.model", name)
        self._model = Describer(checkpoint, trust_remote_code, settings.prompt)
        super().__init__(settings, self._model.identity())

    def __deepcopy__(self, memo: object) -> Self:
        return self  # the model keeps a copy on each processor by itself

    def annotate(self, clip: Clip) -> Values:
        answer = self._model.describe(clip.device(), clip.frames, self.settings.max_tokens)
        return {"caption": accepted(answer)}
