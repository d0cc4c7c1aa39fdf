"""Loads a transformers model without the library's chatter."""

from logging import ERROR
from typing import Any

from clipkiln.models.checkpoints import Checkpoint


def load_config(checkpoint: Checkpoint, trust_remote_code: bool) -> Any:
    from transformers import AutoConfig

    return AutoConfig.from_pretrained(
        checkpoint.root, trust_remote_code=trust_remote_code, **checkpoint.options
    )


def load_model(
    auto_class: Any, checkpoint: Checkpoint, dtype: Any, trust_remote_code: bool
) -> tuple[Any, list[str]]:
    """Returns the model, and the names of the weights that its files lack."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(ERROR)  # it would list each weight of the unused head
    if checkpoint.revision is None:  # otherwise a bar may be showing a download
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        model, report = auto_class.from_pretrained(
            checkpoint.root,
            dtype=dtype,
            trust_remote_code=trust_remote_code,
            output_loading_info=True,
            **checkpoint.options,
        )
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()  # type: ignore[no-untyped-call]
    return model, list(report["missing_keys"])
