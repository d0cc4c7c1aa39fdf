"""Lets a refresh reuse the settings that are kept with its dataset."""

from collections.abc import Iterable
from dataclasses import replace

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from clipkiln import files
from clipkiln.conf import trust
from clipkiln.conf.composition import Config, compose
from clipkiln.conf.merging import config_errors, merged
from clipkiln.conf.request import Request, from_values
from clipkiln.conf.schema import RUN_ONLY
from clipkiln.store import notes
from clipkiln.store.index import NoDataset, current_version
from clipkiln.store.opening import open_storage
from clipkiln.store.storage import Storage
from clipkiln.util.specs import flattened

_KEPT_OUT = ("edits", "split", "filter.include", "filter.exclude")
"""These keys say what stays out of training, so even a new recipe keeps their stored values."""


def configure(request: Request) -> Config:
    """A request that names a recipe starts from that. Any other changes the dataset's settings."""
    given = dict(request)
    confirmed = given.pop(trust.CONFIRM, False) is True
    config = _with_kept_out(given) if "recipe" in given else _over_stored(given, confirmed)
    if config.settings.output:
        trust.approve(config.request, files.absolute(config.settings.output))
    return config


def _with_kept_out(given: Request) -> Config:
    config = compose(given)
    latest = _latest(open_storage(config.settings.output)) if config.settings.output else None
    if latest is None:
        return config
    # The stored values are taken as text, so that someone else's dataset can run nothing.
    values, own = flattened(latest.config), flattened(given)
    kept = {
        key: values[key]
        for key in flattened(latest.request)
        if values.get(key) and _is_within(key, _KEPT_OUT) and not _is_within(key, own)
    }
    if not kept:
        return config
    config = compose(merged(from_values(kept), given))
    note = f"The dataset keeps its stored {', '.join(kept)}. To change one, give it a new value."
    return replace(config, notes=[*config.notes, note])


def _is_within(key: str, sections: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def _latest(storage: Storage) -> notes.Latest | None:
    try:
        return notes.latest(storage, current_version(storage))
    except NoDataset:
        return None  # the build goes on to refuse this output


def _over_stored(given: Request, confirmed: bool) -> Config:
    if not given.get("output"):
        return compose(given)
    with config_errors(given):
        try:
            storage = open_storage(str(OmegaConf.create(given).output))
        except OmegaConfBaseException:
            return _with_kept_out(given)  # the output is named after other settings
    if (latest := _latest(storage)) is None:
        return compose(given)
    stored = {key: value for key, value in latest.request.items() if key not in RUN_ONLY}
    trusted = confirmed or trust.is_approved(stored, storage.root)
    if not trusted:
        trust.check_resolvers(stored, given, storage.root)
    config = compose(merged(stored, given))
    if not trusted:
        trust.check_values(stored, latest.config, config.resolved, given, storage.root)
    note = "The dataset's stored settings were used; name a recipe= to start from its defaults."
    return replace(config, notes=[*config.notes, note] if len(given) > 1 else config.notes)
