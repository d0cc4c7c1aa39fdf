"""Lets a refresh reuse the settings that are kept with its dataset."""

from dataclasses import replace

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from clipkiln.conf.composition import Config, compose
from clipkiln.conf.request import Request, merged
from clipkiln.store import notes
from clipkiln.store.index import NoDataset, current_version
from clipkiln.store.opening import open_storage


def configure(request: Request) -> Config:
    """A request that names a recipe stands alone. Any other changes the dataset's settings."""
    if "recipe" in request or not request.get("output"):
        return compose(request)
    try:
        storage = open_storage(str(OmegaConf.create(request).output))
    except OmegaConfBaseException:
        return compose(request)  # the output is named after other settings
    try:
        latest = notes.latest(storage, current_version(storage))
    except NoDataset:
        latest = None  # the build goes on to refuse this output
    if latest is None:
        return compose(request)
    config = compose(merged(latest.request, request))
    note = "The dataset's stored settings were used; name a recipe= to start from its defaults."
    return replace(config, notes=[*config.notes, note] if len(request) > 1 else config.notes)
