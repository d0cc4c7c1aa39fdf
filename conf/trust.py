"""Keeps the settings stored in someone else's dataset from running code or sending data.

Stored settings may make step classes from outside the dataset. For anything more, this user must
have given those same settings for that same place, which is noted outside the dataset.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clipkiln import files
from clipkiln.conf.schema import RUN_ONLY
from clipkiln.conf.step_classes import is_step_class
from clipkiln.errors import UsageError
from clipkiln.util.specs import Spec

CONFIRM = "trust_stored"
GUARDED = {
    "trust_remote_code": "run a model's own code",
    "captioner.url": "send frames and your key to that server",
    "captioner.extra": "add that to each request to the captioner's server",
    "exports": "write outside the dataset",
}
"""Keys that do more than describe data, with what each would do. Add any new such key here."""
_ENVIRONMENT = "${oc.env:"
_RESOLVER = re.compile(r"\$\{.*:", re.DOTALL)


def check_resolvers(stored: Spec, given: Spec, root: str) -> None:
    """Refuses interpolations that call functions. It must come before they are resolved."""
    for key, text in _stored_only(stored, given):
        if _RESOLVER.search(str(text).replace(_ENVIRONMENT, "${")):
            raise _refusal(root, key, text, "call a resolver")


def check_values(stored: Spec, before: Spec, resolved: Spec, given: Spec, root: str) -> None:
    """Refuses what `resolved` would do only because the `stored` request says so.

    `before` is what the stored request resolved to when it was last built.
    """
    now, then = dict(_leaves(resolved)), dict(_leaves(before))
    for key, text in _stored_only(stored, given):
        # A value that the dataset already holds gives no secret away.
        if _ENVIRONMENT in str(text) and (key not in then or now.get(key) != then[key]):
            raise _refusal(root, key, text, "read your environment")
    values = list(_stored_only(resolved, given))
    for key, value in values:
        for name, effect in GUARDED.items():
            if value and f".{name}." in f".{key}.":
                raise _refusal(root, key, value, effect)
        if _RESOLVER.search(str(value)):  # Hydra resolves a class's arguments once more
            raise _refusal(root, key, value, "call a resolver")
    for key, value in values:
        if key.endswith("._target_") and not is_step_class(str(value), root):
            raise _refusal(root, key, value, "run something not found to be a step class")


def _stored_only(settings: Spec, given: Spec) -> Iterator[tuple[str, Any]]:
    own = dict(_leaves(given))
    return ((key, value) for key, value in _leaves(settings) if key not in own)


def _refusal(root: str, key: str, value: object, effect: str) -> UsageError:
    return UsageError(
        f"The settings stored in {files.redact(root)} have {key}={value}, which would {effect}, "
        "and nothing on this machine shows that they are yours. Read them with clipkiln info "
        f"--json. If you trust them, add {CONFIRM}=true this once; if not, give that key yourself."
    )


def approve(request: Spec, root: str) -> None:
    """Notes that this user asked for `request` at `root`, if it would be refused otherwise."""
    if _needs_approval(request):
        # Without a home to write to, this build still runs; only a bare refresh is refused.
        with contextlib.suppress(OSError):
            note = _approval_path(request, root)
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()


def is_approved(request: Spec, root: str) -> bool:
    return _needs_approval(request) and os.path.exists(_approval_path(request, root))


def _needs_approval(request: Spec) -> bool:
    names = (*GUARDED, "_target_")
    return any(
        "${" in str(value) or any(f".{name}." in f".{key}." for name in names)
        for key, value in _leaves(request)
    )


def _approval_path(request: Spec, root: str) -> Path:
    """Path of the file that records the user's approval of this request."""
    kept = {key: value for key, value in request.items() if key not in RUN_ONLY}
    leaves = sorted((key, files.redact(str(value))) for key, value in _leaves(kept))
    place = files.redact(root) if files.is_url(root) else os.path.realpath(root)
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    name = hashlib.sha256(json.dumps([place, leaves]).encode()).hexdigest()
    return Path(state, "clipkiln", "approved", name)


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each value with its dotted key, in which a list's entries are numbered."""
    if isinstance(value, dict | list | tuple):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{key}.{name}".removeprefix("."))
    else:
        yield key, value
