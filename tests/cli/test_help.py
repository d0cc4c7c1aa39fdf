"""Help for keys, and shell completion."""

import os
import subprocess
import sysconfig

import pytest

from clipkiln.cli.keys import all_keys
from clipkiln.conf.composition import compose
from clipkiln.util.specs import flattened


def test_every_setting_that_a_recipe_composes_has_help():
    names = {key.name.partition(".NAME")[0] for key in all_keys()}
    for recipe in ("t2v", "wan", "sam2", "open_sora_plan"):
        for name in flattened(compose({"recipe": recipe}).resolved):
            name = name.removesuffix(".name").partition(".options.")[0]
            assert name in names, name


@pytest.mark.parametrize(
    ("words", "shown", "left_out"),
    [
        ("help captioner", "captioner.frames=4  (1 to 256)", "filter."),
        ("build --help quality.crf", "quality.crf=18  (0 to 51)\n    x264's", "jpeg"),
        ("help filter.scores.sharpness.min", "filter.scores.NAME.min", ".max"),
        ("help sampling=scenes", "sampling.cut_threshold=8.0", "num_segments"),
        ("help sampling", "sampling=tile\n    Takes clips that follow each other", "transform"),
        ("help recipe=wan", "num_frames: 81", "_model"),
        ("help curate=none", "curate=footage", "captioner"),
        ("help num_frames", "sampling.num_frames=8", "sampling.stride"),
        ("help gc", "--keep", "captioner"),
    ],
)
def test_help_explains_one_topic(cli, words, shown, left_out):
    status, out, _ = cli(*words.split())
    assert status == 0 and shown in out and left_out not in out, out


@pytest.mark.parametrize(
    ("topic", "hint"), [("captoiner", "Did you mean captioner?"), ("recipe=wann", "mean wan?")]
)
def test_a_mistyped_topic_gets_the_nearest_one(cli, topic, hint):
    status, _, err = cli("help", topic)
    assert status == 2 and hint in err


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["build", "captioner.pr"], {"captioner.prompt="}),
        (["build", "sha"], {"shard."}),
        (["plan", "filter.fps."], {"filter.fps.max=", "filter.fps.min="}),
        (["build", "recipe=wa"], {"recipe=wan", "recipe=wan22_5b"}),
        (["build", "seed", "=", "1", "hdr", "="], {"keep", "tonemap"}),
        (["build", "input=foo"], {"input=footage/"}),
        (["help", "retry"], {"retry_failed"}),
    ],
)
def test_completion_offers_keys_and_values(cli, tmp_path, monkeypatch, words, offered):
    (tmp_path / "footage").mkdir()
    monkeypatch.chdir(tmp_path)
    lines = cli("__complete", *words)[1].split("\n")
    assert {line.split("\t")[0] for line in lines if line[:1].isalpha()} == offered


def test_bash_completes_a_command_and_a_recipe(cli):
    tabs = """
    COMP_WORDS=(clipkiln bu); COMP_CWORD=1; _clipkiln_settings; echo "${COMPREPLY[@]}"
    COMP_WORDS=(clipkiln build recipe = kin); COMP_CWORD=4; _clipkiln_settings
    echo "${COMPREPLY[@]}"
    """
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    script = cli("completion", "bash")[1] + tabs
    done = subprocess.run(
        ["bash"], input=script, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.stdout.split() == ["build", "kinetics"], done.stderr
