import shlex
import sys
from pathlib import Path
from typing import Any

from clipkiln.errors import ClipkilnError
from clipkiln.util.wording import say

_MARKER = ".clipkiln-demo"
_TOKENIZER = "google-t5/t5-small"


def demo(folder: Path = Path("demo"), /) -> None:
    """Build and read small datasets from generated videos."""
    import clipkiln
    from clipkiln.cli.demo_data import generate
    from clipkiln.conf.request import from_values
    from clipkiln.flows.launch import launch
    from clipkiln.flows.server.connection import prefect_api

    if folder.is_file() or (any(folder.glob("*")) and not (folder / _MARKER).exists()):
        raise ClipkilnError(f"{folder} holds other files. Name a new folder: clipkiln demo DIR")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    with prefect_api() as connect:
        say(f"Generating videos, masks and features in {folder} ...", file=sys.stderr)
        recipes, tokenizer = generate(folder), _tokenizer()
        with connect():
            for recipe, settings in recipes.items():
                output = folder / "datasets" / recipe
                say("", f"recipe={recipe} input={settings['input']}")
                sys.stdout.flush()
                settings |= {"recipe": recipe, "output": output, "text.tokenizer": tokenizer}
                print(launch(from_values(settings)))
                batch = next(iter(clipkiln.Loader(clipkiln.Dataset(output), 4, num_workers=0)))
                say(f"  A batch: {_shapes(batch)}")
    program, dataset = _program(), shlex.quote(str(folder / "datasets" / "t2v"))
    say(
        "",
        "Try next:",
        f"  {program} report {dataset}",
        f"  {program} build output={dataset}",
        f"      after you edit a caption in {folder / 'clips.csv'}: no frame is decoded again",
        f"  {program} build recipe=t2v input=YOUR_CLIPS.csv output=my_dataset",
    )


def _tokenizer() -> str:
    from clipkiln.text.tokenizer import is_available

    if is_available(_TOKENIZER):
        return _TOKENIZER
    say("The model hub is out of reach, so the demo uses the bytes tokenizer.", file=sys.stderr)
    return "bytes"


def _shapes(batch: Any) -> str:
    values = batch.items() if hasattr(batch, "items") else vars(batch).items()
    tensors = ((name, value) for name, value in values if hasattr(value, "dtype"))
    return ", ".join(f"{name} {tuple(value.shape)}" for name, value in tensors)


def _program() -> str:
    return shlex.quote(sys.argv[0]) if sys.argv[0].startswith(".") else "clipkiln"
