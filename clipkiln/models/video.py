"""Video models that give one vector a window: torchvision's, transformers' and the user's own."""

from typing import TYPE_CHECKING, Any

from clipkiln.errors import UsageError, did_you_mean
from clipkiln.models.checkpoints import find
from clipkiln.models.preprocessing import Preprocessing
from clipkiln.models.vision import TORCHVISION, OwnModule, TransformersModel, VisionModel
from clipkiln.util.specs import Spec

if TYPE_CHECKING:
    from torch import Tensor

_MODULE = "torchvision.models.video."
_WITH_CLASS_TOKEN = ("timesformer", "vivit")


def video_model(model: str | Spec, dtype: str, trust_remote_code: bool, window: int) -> VisionModel:
    if isinstance(model, str) and model.startswith(TORCHVISION):
        model = {"_target_": model.replace(TORCHVISION, _MODULE), "weights": "DEFAULT"}
    if isinstance(model, str):
        checkpoint = find("features.model", model)
        return TransformersVideoModel(checkpoint, dtype, trust_remote_code, window)
    is_torchvisions = str(model.get("_target_")).startswith(_MODULE)
    return (TorchvisionVideoModel if is_torchvisions else OwnVideoModule)(model, dtype, window)


class TransformersVideoModel(TransformersModel):
    def vectors(self, pixels: "Tensor") -> Any:
        """Takes the model's own pooled output, or its class token, or the mean of its tokens."""
        kind = self.module.config.model_type
        encode = self.module.get_video_features if kind == "xclip" else self.module
        output = encode(pixels)
        if (pooled := output.get("pooler_output")) is not None:
            return pooled
        tokens = output.last_hidden_state
        return tokens[:, 0] if kind in _WITH_CLASS_TOKEN else tokens.mean(dim=1)


class OwnVideoModule(OwnModule):
    """It is given (B,C,T,H,W), as torchvision's video models are."""

    def vectors(self, pixels: "Tensor") -> Any:
        return super().vectors(pixels.transpose(1, 2))


class TorchvisionVideoModel(OwnVideoModule):
    """It gives what its classifier would be given, from frames prepared as its weights ask."""

    serial = False

    def __init__(self, spec: Spec, dtype: str, window: int) -> None:
        from torchvision import models

        super().__init__(spec, dtype, window)
        name, known = spec["_target_"].removeprefix(_MODULE), models.list_models(models.video)
        if name not in known:
            raise UsageError(
                f"torchvision has no video model {name!r}. {did_you_mean(name, known)}"
            )
        own = models.get_model_weights(name).DEFAULT.transforms()
        resize = tuple(own.resize_size) if len(own.resize_size) == 2 else own.resize_size[0]
        self.preprocessing = Preprocessing(
            resize, tuple(own.crop_size), "bilinear", tuple(own.mean), tuple(own.std)
        )

    def load(self) -> Any:
        import torch

        module = super().load()
        classifier, _ = list(module.named_children())[-1]
        module.set_submodule(classifier, torch.nn.Identity())
        return module
