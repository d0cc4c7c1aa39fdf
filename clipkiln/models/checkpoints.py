"""Where a model's files are, and what tells one set of weights from another."""

import json
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.files import Stamper
from clipkiln.util import telemetry
from clipkiln.util.caches import cache_folder
from clipkiln.util.hashing import content_digest, fingerprint

_CONFIG = "config.json"
_MODEL_FILES = (".json", ".safetensors", ".bin", ".pth", ".pt", ".py")
_TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json", "vocab.txt", "spiece.model")

telemetry.switch_off()


@dataclass(frozen=True)
class Checkpoint:
    key: str
    """The config key that names it."""
    root: str
    """A folder, or a repository on the hub."""
    subfolder: str = ""
    """The model's folder within the repository."""
    revision: str | None = None
    """The repository's commit; None for a folder."""

    def __str__(self) -> str:
        return f"{self.key}={self.root}/{self.subfolder}".rstrip("/")

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments for `from_pretrained(self.root, ...)`."""
        return {"subfolder": self.subfolder, "revision": self.revision}

    def identity(self) -> Any:
        if self.revision is not None:
            return self.root, self.subfolder, self.revision
        paths = sorted(Path(self.root).iterdir())
        return [(path.name, weights_digest(path)) for path in paths if path.suffix in _MODEL_FILES]

    def file(self, name: str) -> str | None:
        """Returns the local path of one of the model's files, or None if it has no such file."""
        inside = f"{self.subfolder}/{name}".lstrip("/")
        if self.revision is not None:
            known = _cached(self, inside)
            return _download(self, inside) if known is None else known or None
        path = os.path.join(self.root, inside)
        return path if os.path.isfile(path) else None

    def config(self, name: str = _CONFIG) -> dict[str, Any]:
        """Reads one of the model's JSON files; a missing one gives an empty dict."""
        path = self.file(name)
        try:
            return dict(json.loads(Path(path).read_bytes())) if path else {}
        except (OSError, ValueError, TypeError) as error:
            raise UsageError(f"{self}: {path} cannot be read ({error}). Save it again.") from None

    def tokenizer(self) -> "Checkpoint | None":
        """Finds a text encoder's tokenizer, in its own folder or a pipeline's folder beside it."""
        beside = replace(self, subfolder=self.subfolder.replace("text_encoder", "tokenizer"))
        if self.revision is None:
            above, own = os.path.split(self.root)
            beside = replace(
                self, root=os.path.join(above, own.replace("text_encoder", "tokenizer"))
            )
        for place in (beside, self):
            if any(map(place.file, _TOKENIZER_FILES)):
                return place
        return None

    def name(self) -> str:
        """Returns a hub name or local folder that loads this model without further options."""
        if not self.subfolder:
            return self.root
        from huggingface_hub import snapshot_download

        pattern = f"{self.subfolder}/*"
        folder = snapshot_download(self.root, revision=self.revision, allow_patterns=pattern)
        return os.path.join(str(folder), self.subfolder)


def find(key: str, name: str, part: str = "") -> Checkpoint:
    """Finds the model in a folder or `owner/repository[/subfolder]`; in a pipeline, its `part`.

    A repository that is on this machine is used at that commit, without asking the hub.
    """
    if os.path.isdir(name):
        inside = part if os.path.isfile(os.path.join(name, part, _CONFIG)) else ""
        found = Checkpoint(key, os.path.abspath(os.path.join(name, inside)))
        if found.file(_CONFIG) is None:
            raise UsageError(
                f"{key}={name} has no {_CONFIG}. Name a folder that save_pretrained wrote."
            )
        return found
    if name.startswith((os.sep, ".", "~")):
        raise UsageError(f"{key}={name} is not a folder. Name a model's folder, or one on the hub.")
    words = name.split("/")
    repository, subfolder = Checkpoint(key, "/".join(words[:2])), "/".join(words[2:])
    for fetch in (_cached, _download):
        for inside in [subfolder] if subfolder else dict.fromkeys([part, ""]):
            if path := fetch(repository, f"{inside}/{_CONFIG}".lstrip("/")):
                commit = Path(path).parents[len(Path(inside).parts)].name
                return replace(repository, subfolder=inside, revision=commit)
    raise UsageError(f"{key}={name} has no {_CONFIG} on the hub. Check the name.")


def _cached(checkpoint: Checkpoint, file: str) -> str | None:
    """Returns a file's path in the hub's cache; "" if known to be absent, None if not known."""
    from huggingface_hub import try_to_load_from_cache

    try:
        path = try_to_load_from_cache(checkpoint.root, file, revision=checkpoint.revision)
    except ValueError:  # no repository can have this name, which the download goes on to say
        return None
    return path if path is None or isinstance(path, str) else ""


def _download(checkpoint: Checkpoint, file: str) -> str | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return str(hf_hub_download(checkpoint.root, file, revision=checkpoint.revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except (OSError, ValueError, errors.HfHubHTTPError) as error:
        raise ClipkilnError(
            f"{checkpoint} is no folder, and cannot be fetched from the hub: {first_line(error)} "
            "Check the name, the connection and your access to the model."
        ) from None


def weights_digest(path: str | Path) -> str:
    """Returns a file's `content_digest`, which is cached until the file changes."""
    note = cache_folder("models") / fingerprint(Stamper().stamp(os.path.abspath(path)))
    if not note.exists():
        digest = content_digest(str(path))
        with tempfile.NamedTemporaryFile("w", dir=note.parent, delete=False) as file:
            file.write(digest)
        os.replace(file.name, note)
    return note.read_text()


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]
