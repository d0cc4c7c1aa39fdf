"""Arguments that several commands share."""

from importlib.resources import files
from typing import Annotated

from cyclopts import Parameter
from cyclopts.completion import CompletionContext

_RECIPES = files("clipkiln.conf").joinpath("recipe").iterdir()
# The names are spelled out because importing their classes is slow. A test keeps them true.
GROUPS = {
    "recipe": " ".join(sorted(file.name.removesuffix(".yaml") for file in _RECIPES)),
    "curate": "footage",
    "sampling": "window tile scenes all uniform segments spread objects",
    "transform": "none cover resize short_side scale_height scale_width scale crop resized_crop "
    "center_crop center_square center_crop_resize scale_center_crop random_crop shift_crop "
    "shift_crop_resize flip random_flip sdxl sdxl_random internvideo adm_center_crop long_side "
    "stride_crop group_scale multi_scale_crop three_crop ten_crop buckets remove_borders "
    "remove_overlays compose",
    "runner": "local ray",
}
_SETTINGS = """\
Settings, over the file's. `clipkiln help KEY` explains a key or a group of keys, such as captioner.

Input: input=footage, a folder, manifest, archive or glob; limit=100 for a trial
Output: output=DS; given alone, it refreshes DS with its stored settings
Clips: sampling.num_frames=16 sampling.fps=8 transform.size=256 frames=mp4 audio.store=true
Captions: captioner.model=NAME captioner.url=URL 'text.template=ohwx, {caption}'
Filters: 'filter.where=movement > 1' filter.resolution.min=360 filter.duplicates=similar
Edits: edits=FILE, a table of drops, captions and crops, which `clipkiln review` writes
Splits: split.shares.val=0.02 filter.exclude=FILE
Models: text.tokenizer=NAME text.encoder=NAME latents.model=NAME features.model=NAME
Running: workers=8 device=cuda max_failed=0.05

The groups, and their options:
""" + "\n".join(f"{group}: {options}" for group, options in GROUPS.items())


def _complete(context: CompletionContext) -> list[str]:
    from clipkiln.cli.candidates import candidates

    return candidates(context)


Setting = Annotated[str, Parameter(name="KEY=VALUE", help=_SETTINGS, completer=_complete)]
Topic = Annotated[str, Parameter(completer=_complete)]
ConfigFile = Annotated[str | None, Parameter(alias="-c", help="A YAML file of settings.")]
Location = Annotated[str, Parameter(help="The dataset's folder or URL.")]
# cyclopts would round 1.5, and so name another version.
Whole = Parameter(converter=lambda _, tokens: int(tokens[0].value))
VersionNumber = Annotated[int | None, Whole, Parameter(help="By default the current version.")]
AsJson = Annotated[bool, Parameter(name="--json", help="Print the result as JSON.")]
