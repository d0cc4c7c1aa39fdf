import json
import os
import subprocess
import sys

import pytest
from helpers import CLIPKILN, by_source, write_csv, write_video

from clipkiln.conf.composition import compose
from clipkiln.conf.groups import choices
from clipkiln.conf.request import from_arguments, from_file, merged
from clipkiln.engine.pipeline import make_pipeline


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("sampling.num_frame=8", "Did you mean sampling.num_frames?"),
        ("+max_faild=1", "Did you mean max_failed?"),
        ("num_frames=8", "Did you mean sampling.num_frames?"),
        ("recipe=kinetic", "Did you mean kinetics?"),
        ("sampling=tiles", "Did you mean tile?"),
        ("frames=jpeg", "Did you mean jpg?"),
        ("text.clean=t5clean", "Did you mean t5_clean?"),
        ("sampling.start=centre", "Did you mean center?"),
        ("columns.captoin=x", "Did you mean caption?"),
        ("sampling.num_frames=0", "sampling.num_frames"),
        ("transform.size=big", "transform.size"),
        ("workers=many", "workers=many is not valid"),
        ("shard=3", "Set one of: shard.max_mb"),
        ("clips.csv", "not of the form key=value"),
        ("read.layout=tsn frames=null", "Leave out frames=null"),
        ("transform=buckets sample_on_read=true", "Buckets are assigned at the build"),
        ("device=cuda:99", "device=cuda:99, but torch finds"),
    ],
)
def test_wrong_settings_exit_2_before_any_work(cli, tmp_path, word, message):
    manifest = write_csv(tmp_path / "clips.csv", [("a.mp4", "x")])
    status, out, err = cli("build", f"input={manifest}", f"output={tmp_path / 'ds'}", *word.split())
    assert (status, out) == (2, "") and message in err
    assert not (tmp_path / "ds").exists()


@pytest.mark.parametrize("name", ["a b, c=d [1] (é视频)", "it's ${HOME} 1e3 {x}"])
def test_awkward_paths_just_work(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / name / f"{name}.mp4")
    write_csv(tmp_path / name / f"{name}.csv", [(f"{name}.mp4", name)])
    assert (
        cli("build", f"input={name}/{name}.csv", f"output={name}.ds", "text.tokenizer=null")[0] == 0
    )
    assert by_source(f"{name}.ds")[f"{name}.mp4"]["txt"].decode() == name
    monkeypatch.chdir("/")
    assert "1 reused" in cli("build", f"output={tmp_path / name}.ds")[1]


def test_arguments_lie_over_the_file_and_the_file_over_the_recipe(tmp_path):
    (tmp_path / "base.yaml").write_text("seed: 5\nshard: {max_mb: 9}\n")
    (tmp_path / "my.yaml").write_text(
        "defaults: [base, {override /recipe: kinetics}, _self_]\n"
        "mode: valid\nsampling:\n  num_segments: 3\n  segment_length: ${seed}\n"
        "shard.max_samples: 4\n"
    )
    arguments = from_arguments(["seed=7", "transform.size=[100,120]", "columns.path={a}/{b}.mp4"])
    settings = compose(merged(from_file(tmp_path / "my.yaml"), arguments)).settings

    assert (settings.recipe, settings.frames, settings.split.default) == (
        "kinetics",
        "jpg",
        "valid",
    )
    assert (settings.sampling["num_segments"], settings.sampling["segment_length"]) == (3, 7)
    assert settings.transform["steps"][1] == {"name": "center_crop", "size": [100, 120]}
    assert (settings.shard.max_mb, settings.shard.max_samples) == (9, 4)
    assert settings.columns == {"path": "{a}/{b}.mp4"}


def test_results_are_utf8_in_any_locale(tmp_path):
    manifest = write_csv(tmp_path / "clips.csv", [("a.mp4", "Café 视频")])
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = subprocess.run([*CLIPKILN, "scan", f"input={manifest}"], env=env, capture_output=True)
    assert json.loads(result.stdout)["caption"] == "Café 视频"


def test_a_key_of_another_sampler_is_reported():
    config = compose(from_arguments(["sampling=all", "sampling.num_frames=8"]))
    assert config.notes == ["sampling.num_frames has no effect with sampling=all."]


@pytest.mark.parametrize("recipe", sorted(choices()["recipe"]))
def test_every_recipe_composes(recipe):
    words = [f"recipe={recipe}", "text.tokenizer=bytes", "features.streams=[rgb,flow]"]
    assert make_pipeline(compose(from_arguments(words)).settings).settings.recipe == recipe


def test_building_inside_a_hydra_app_leaves_it_alone(tmp_path):
    import hydra

    (tmp_path / "app.yaml").write_text("rate: 3\n")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert compose({}).settings.sampling["num_frames"] == 16
        assert hydra.compose("app").rate == 3


@pytest.mark.parametrize(
    ("code", "banned"),
    [
        (
            "import importlib, clipkiln.cli as cli\n"
            "for name in cli.COMMANDS: importlib.import_module('clipkiln.cli.' + name)\n"
            "try: cli.main(['build', '--help'])\nexcept SystemExit: pass",
            ["torch", "prefect", "numpy"],
        ),
        (
            "import clipkiln.engine.worker.pool, clipkiln.engine.worker.encoding,"
            " clipkiln.video.images, clipkiln.video.decord, clipkiln.masks",
            ["torch", "prefect", "hydra"],
        ),
        (
            "import clipkiln.flows.launch, clipkiln.store.tars as t; t.pack_sample('k', {})",
            ["torch", "prefect"],
        ),
        ("import clipkiln; clipkiln.Dataset, clipkiln.Loader", ["prefect", "hydra"]),
    ],
)
def test_imports_point_one_way(code, banned):
    check = f"{code}\nimport sys\nsys.exit(' '.join(m for m in {banned} if m in sys.modules) or 0)"
    result = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
