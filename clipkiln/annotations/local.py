"""Captions from a model that runs in this process."""

from collections.abc import Sequence

from clipkiln.annotations.base import Annotations, OpenDevice, pixels
from clipkiln.annotations.captions import Captioner, CaptionerSettings, accepted
from clipkiln.models.checkpoints import find
from clipkiln.models.image_text import Describer


class LocalCaptioner(Captioner):
    def __init__(self, settings: CaptionerSettings, name: str, trust_remote_code: bool) -> None:
        checkpoint = find("captioner.model", name)
        self._model = Describer(checkpoint, trust_remote_code, settings.prompt)
        super().__init__(settings, self._model.identity())

    def threads(self, device: OpenDevice) -> int:
        return len(device().processors)

    def answer(self, known: Annotations, pictures: Sequence[bytes], device: OpenDevice) -> str:
        return accepted(self._model.describe(device(), pixels(pictures), self.settings.max_tokens))
