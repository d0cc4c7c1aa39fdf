import shlex
import sys
from pathlib import Path
from typing import Any

from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.util.wording import say

_MARKER = ".clipkiln-demo"
_TOKENIZER = "google-t5/t5-small"


def demo(folder: Path = Path("demo"), /) -> None:
    """Build and read small datasets from generated videos, and curate raw footage."""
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
            _curate_footage(folder)
    program = _program()
    footage, t2v = (shlex.quote(str(folder / "datasets" / name)) for name in ("footage", "t2v"))
    say(
        "",
        "Try next:",
        f"  {program} review {footage}",
        f"  {program} build output={footage} 'text.template=sks, {{caption}}'",
        "      a new trigger word: no captioner is asked, and no frame is decoded again",
        f"  {program} report {t2v}",
        f"  {program} build recipe=t2v input=YOUR_CLIPS.csv output=my_dataset",
    )


def _curate_footage(folder: Path) -> None:
    """Goes from a folder of raw footage to a Wan LoRA trainer's folder."""
    import clipkiln
    from clipkiln.cli.demo_captioner import describe_ball, serving
    from clipkiln.cli.export import export
    from clipkiln.conf.request import from_values
    from clipkiln.flows.launch import launch
    from clipkiln.video.analysis.lettering import require_detector

    output = folder / "datasets" / "footage"
    shown: dict[str, Any] = {
        "recipe": "wan",
        "curate": "footage",
        "input": folder / "footage",
        "text.template": "ohwx, {caption}",
    }
    try:
        require_detector()
    except UsageError as error:
        say("", f"{error}. Until then, overlays are left in.", file=sys.stderr)
        shown["before_transform"] = ["remove_borders"]
    say(
        "",
        shlex.join(f"{key}={value}" for key, value in shown.items()),
        "The captioner here is a stand-in that knows only these balls, not a model. For your own",
        "footage, set captioner.model=HuggingFaceTB/SmolVLM2-256M-Video-Instruct or a larger one.",
    )
    sys.stdout.flush()
    with serving(describe_ball) as url:
        settings = {"captioner": {"url": url, "model": "demo-stand-in"}, "output": output}
        print(launch(from_values(shown | settings | {"transform.size": [160, 288]})))
    clips = clipkiln.Dataset(output).table().select(["source", "caption"]).to_pylist()
    say(*(f"  {clip['source']}: {clip['caption']}" for clip in clips), "")
    export(str(output), str(folder / "lora"), format="musubi")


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
