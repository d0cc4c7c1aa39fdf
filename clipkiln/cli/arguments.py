"""Arguments that several commands share."""

from argparse import ArgumentParser, Namespace
from typing import Any

_KEYS = """\
common keys (docs/configuration.md has them all):
  recipe=t2v                     or open_sora_plan, kinetics, sam2, activitynet, wan, ...
  input=clips.csv root=FOLDER    a manifest, folder or glob, and where its paths start
  output=DS                      given alone, it refreshes DS with its stored settings
  sampling=window                or tile, all, segments, scenes
  sampling.num_frames=16 sampling.stride=1 sampling.fps=8 sampling.short=drop
  transform=center_crop_resize transform.size=256
  frames=mp4                     or jpg, png, npy
  text.tokenizer=NAME            a hub name, a folder, bytes or null
  text.encoder=NAME latents.model=NAME features.model=NAME
  workers=8 max_failed=0.05 shard.max_mb=256
"""


def add_settings(parser: ArgumentParser) -> None:
    parser.add_argument("-c", "--config", metavar="YAML", help="a file of settings")
    parser.add_argument(
        "settings", nargs="*", metavar="key=value", help="settings, over the file's"
    )
    parser.epilog = _KEYS


def request_from(args: Namespace) -> dict[str, Any]:
    from clipkiln.conf.request import from_arguments, from_file, merged

    return merged(from_file(args.config) if args.config else {}, from_arguments(args.settings))


def add_dataset(parser: ArgumentParser, version: bool = True) -> None:
    parser.add_argument("dataset", metavar="DS", help="the dataset's folder or URL")
    if version:
        parser.add_argument("--version", type=int, metavar="N", help="instead of the current one")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
