"""Merges and resolves settings with OmegaConf, and words its errors for the user."""

import contextlib
import copy
import itertools
import sys
from collections.abc import Iterator, Mapping
from typing import Any, cast

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from clipkiln.errors import UsageError
from clipkiln.util.specs import Spec, flattened

_FEW_INTERPOLATIONS = 24
_MOST_CALLS = 5_000_000


class _TooMuchWork(BaseException):
    """No Exception, since OmegaConf catches those and may carry on."""


@contextlib.contextmanager
def config_errors(*settings: object) -> Iterator[None]:
    """Turns OmegaConf's errors into UsageError, and stops `settings` from expanding without end.

    A few lines of interpolations that repeat each other can take hours, and OmegaConf sets no
    limit. So where there are enough of them for that, its function calls are counted.
    """
    calls, profiler = itertools.count(), sys.getprofile()

    def count_call(*_: object) -> None:
        if next(calls) > _MOST_CALLS:
            raise _TooMuchWork

    try:
        if profiler is None and str(settings).count("${") > _FEW_INTERPOLATIONS:
            sys.setprofile(count_call)
        yield
    except OmegaConfBaseException as error:
        cause = str(error).splitlines()[0].rpartition("while resolving interpolation: ")[2]
        raise UsageError(f"{error.full_key or 'The settings are not valid'}: {cause}") from None
    except (_TooMuchWork, RecursionError):
        raise UsageError(
            "The settings nest too deeply, or their ${...} refer to each other too often. "
            "Write the values out."
        ) from None
    finally:
        if profiler is None:
            sys.setprofile(None)


def merged(*layers: Mapping[str, Any]) -> Spec:
    """Merges each layer over the ones before it. Interpolations stay unresolved."""
    first, *later = layers or ({},)
    with config_errors(*layers):
        # OmegaConf is slow, so it gets only the sections of the first layer that others change.
        changed = {key for layer in later for key in layer}
        result = OmegaConf.create({key: first[key] for key in first if key in changed})
        for layer in later:
            for key in flattened(layer):
                section, _, last = key.rpartition(".")
                # A user's class shares no parameters with the class before or after it.
                target = f"{section}._target_"
                if key == target or (last == "name" and OmegaConf.select(result, target)):
                    OmegaConf.update(result, section, None)
            result.merge_with(dict(layer))
        return copy.deepcopy(dict(first)) | cast(Spec, OmegaConf.to_container(result))


def interpolated(settings: Spec) -> Spec:
    if "${" not in str(settings):
        return copy.deepcopy(settings)
    with config_errors(settings):
        return cast(Spec, OmegaConf.to_container(OmegaConf.create(settings), resolve=True))
