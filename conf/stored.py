"""Lets a refresh reuse the settings that are kept with its dataset."""

from dataclasses import replace

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from clipkiln import files
from clipkiln.conf import trust
from clipkiln.conf.composition import Config, compose
from clipkiln.conf.merging import config_errors, merged
from clipkiln.conf.request import Request
from clipkiln.conf.schema import RUN_ONLY
from clipkiln.store import notes
from clipkiln.store.index import NoDataset, current_version
from clipkiln.store.opening import open_storage


def configure(request: Request) -> Config:
    """A request that names a recipe stands alone. Any other changes the dataset's settings."""
    given = dict(request)
    confirmed = given.pop(trust.CONFIRM, False) is True
    config = _over_stored(given, confirmed) or compose(given)
    if config.settings.output:
        trust.approve(config.request, files.absolute(config.settings.output))
    return config


def _over_stored(given: Request, confirmed: bool) -> Config | None:
    """None if no stored settings apply."""
    if "recipe" in given or not given.get("output"):
        return None
    with config_errors(given):
        try:
            storage = open_storage(str(OmegaConf.create(given).output))
        except OmegaConfBaseException:
            return None  # the output is named after other settings
    try:
        latest = notes.latest(storage, current_version(storage))
    except NoDataset:
        latest = None  # the build goes on to refuse this output
    if latest is None:
        return None
    stored = {key: value for key, value in latest.request.items() if key not in RUN_ONLY}
    trusted = confirmed or trust.is_approved(stored, storage.root)
    if not trusted:
        trust.check_resolvers(stored, given, storage.root)
    config = compose(merged(stored, given))
    if not trusted:
        trust.check_values(stored, latest.config, config.resolved, given, storage.root)
    note = "The dataset's stored settings were used; name a recipe= to start from its defaults."
    return replace(config, notes=[*config.notes, note] if len(given) > 1 else config.notes)
