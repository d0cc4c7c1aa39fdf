import json
import os
import subprocess
import sys

import pytest
from helpers import CLIPKILN, by_source, corpus, pictures, write_csv, write_video

import clipkiln
from clipkiln import api
from clipkiln.cli import main
from clipkiln.cli.arguments import GROUPS
from clipkiln.conf.composition import compose
from clipkiln.conf.groups import choices
from clipkiln.conf.request import from_arguments
from clipkiln.conf.sweeps import sweep
from clipkiln.engine.assembly import make_pipeline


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
        ("columns=[a]", "columns is a section"),
        ("wan.yaml", "Did you mean -c wan.yaml?"),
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
    words = ["seed=7", "transform.size=[100,120]", "columns.path={a}/{b}.mp4"]
    settings = compose(from_arguments(words, tmp_path / "my.yaml")).settings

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


def test_a_class_keeps_parameters_given_before_it():
    request = from_arguments(["sampling.num_frames=8", "sampling._target_=mine.Ending"])
    assert compose(request).settings.sampling == {"_target_": "mine.Ending", "num_frames": 8}


def test_plan_from_python_gives_what_the_command_prints(capsys, tmp_path):
    settings = {"input": corpus(tmp_path, 2), "output": tmp_path / "ds", "text.tokenizer": "bytes"}
    assert main(["plan", "--json", *(f"{key}={value}" for key, value in settings.items())]) == 0
    printed, returned = json.loads(capsys.readouterr().out), api.plan(**settings)
    assert returned.keys() == printed.keys() and returned["samples"] == printed["samples"] == 2
    assert not (tmp_path / "ds").exists()


def test_a_key_of_another_sampler_is_reported():
    config = compose(from_arguments(["sampling=all", "sampling.num_frames=8"]))
    assert config.notes == ["sampling.num_frames has no effect with sampling=all."]


@pytest.mark.parametrize("recipe", sorted(choices()["recipe"]))
def test_every_recipe_composes(recipe):
    words = [f"recipe={recipe}", "text.tokenizer=bytes", "features.streams=[rgb,flow]"]
    assert make_pipeline(compose(from_arguments(words)).settings).settings.recipe == recipe


def test_a_hydra_app_builds_from_its_own_config(prefect_url, tmp_path):
    import hydra

    (tmp_path / "app.yaml").write_text(
        "length: 4\nfolder: ???\n"
        "data:\n  input: ${folder}/clips.csv\n  output: ???\n  text: {tokenizer: null}\n"
        "  sampling: {name: tile, num_frames: '${length}'}\n  transform: none\n"
    )
    corpus(tmp_path, 1)
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        app = hydra.compose("app", [f"folder='{tmp_path}'", "length=8"])
        assert clipkiln.build(config=app.data, output=tmp_path / "ds")["samples"] == 24 // 8
        assert hydra.compose("app").length == 4
        with pytest.raises(clipkiln.UsageError, match="folder"):
            clipkiln.build(config=hydra.compose("app").data)


@pytest.mark.parametrize("recipe", sorted(choices()["recipe"]))
def test_cfg_prints_a_file_that_gives_the_same_settings(capsys, tmp_path, recipe):
    words = [f"recipe={recipe}", "input=1e3 ${x}.csv", f"output={tmp_path / 'ds'}", "seed=4"]
    assert main(["build", "--cfg", *words]) == 0
    (tmp_path / "all.yaml").write_text(capsys.readouterr().out)
    again = compose(from_arguments([], tmp_path / "all.yaml")).settings
    assert again == compose(from_arguments(words)).settings and again.seed == 4
    assert not (tmp_path / "ds").exists()


def test_multirun_builds_each_combination(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = [
        f"input={corpus(tmp_path / 'a,b é', 1)}",
        "text.tokenizer=null",
        "transform.size=16,32",
    ]
    status, out, _ = cli("build", "--multirun", *words, "output=ds${transform.size}", "--json")
    assert status == 0
    assert [json.loads(line)["output"] for line in out.splitlines()] == ["ds16", "ds32"]
    for size in (16, 32):
        assert pictures(by_source(f"ds{size}")["v0.mp4"]).shape[1:3] == (size, size)


def test_sweeps_follow_hydras_grammar():
    words = ["recipe=glob(*_video)", "seed=range(1,3)", "read.mean=[0,0,0],[1,1,1]"]
    configs = sweep([*words, "output=${recipe}-${seed}-${read.mean[0]}"])
    assert [config.settings.output for config in configs] == [
        f"{recipe}_video-{seed}-{mean}"
        for recipe in ("hunyuan", "ltx")
        for seed in (1, 2)
        for mean in (0, 1)
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("build -m seed=1,2 output=ds", "share the output"),
        ("build -m seed=1,2 workers=1,2 output=ds${seed}", "share the output"),
        ("build -m seed=1,x output=ds${seed}", "seed=x is not valid"),
        ("build -m seed=range(1,1000000000) output=ds${seed}", "more than 1,000 builds"),
        ("build -m seed=interval(1,2) output=ds${seed}", "gives no values"),
        ("biuld", "Did you mean build?"),
        ("gc ds --kep 1", "--keep"),
        ("rollback ds 1.5", "1.5"),
        ("schedule output=ds", "--cron or --every"),
        ("", "rollback"),
    ],
)
def test_wrong_usage_exits_2(capsys, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    out, err = capsys.readouterr()
    assert message in err and not out and not os.listdir()


def test_the_help_lists_every_groups_options(capsys):
    listed = {group: sorted(options.split()) for group, options in GROUPS.items()}
    assert listed == {group: sorted(options) for group, options in choices().items()}
    assert main(["build", "--help"]) == 0
    assert "remove_borders" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("code", "banned"),
    [
        (
            "import clipkiln.cli as cli\n"
            "for words in ['--help'], ['build', '--help']: assert cli.main(words) == 0",
            ["torch", "prefect", "numpy"],
        ),
        (
            "import clipkiln.engine.worker.pool, clipkiln.engine.worker.encoding,"
            " clipkiln.video.images, clipkiln.video.decord, clipkiln.masks",
            ["torch", "prefect", "hydra"],
        ),
        (
            "import clipkiln.flows.launch, clipkiln.store.tars as t; t.sample_pieces('k', {})",
            ["torch", "prefect"],
        ),
        ("import clipkiln; clipkiln.Dataset, clipkiln.Loader", ["prefect", "hydra"]),
    ],
)
def test_imports_point_one_way(code, banned):
    check = f"{code}\nimport sys\nsys.exit(' '.join(m for m in {banned} if m in sys.modules) or 0)"
    result = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
