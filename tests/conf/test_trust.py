"""Stored settings are data: someone else's run no code, and the user's own keep working."""

import json
import shutil
import sys

import pytest
from helpers import corpus, index
from places import DATA

from clipkiln import UsageError
from clipkiln.conf.stored import configure

STEPS = """
from pathlib import Path
import numpy as np

class First:
    def sample(self, frames, rng):
        yield np.arange(2)

class Other:
    def __init__(self):
        Path("ran").touch()

def make():
    Path("ran").touch()
    return First()

class Lines:
    def read(self, manifest):
        from clipkiln.records import Record
        yield Record(source="v0.mp4", path=str(Path("v0.mp4").resolve()), caption="from mine")
"""
SCRIPT = "open('ran', 'w')\nclass Step:\n    def sample(self, timeline, rng): ...\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("SECRET", "hunter2")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "own_steps", raising=False)
    (tmp_path / "own_steps.py").write_text(STEPS)
    (tmp_path / "script.py").write_text("open('ran', 'w')\n")


def received(folder, request):
    """A dataset whose stored request someone else wrote."""
    shutil.copytree(DATA / "released" / "own", folder, dirs_exist_ok=True)
    (folder / "inside.py").write_text(SCRIPT)
    stored = index(folder) | {"request": {"recipe": "t2v", "input": "/clips.csv"} | request}
    (folder / "index.json").write_text(json.dumps(stored))
    return {"output": str(folder)}


MKDIR = {"_target_": "os.mkdir", "_args_": ["ran"]}


@pytest.mark.parametrize(
    "stored",
    [
        {"sampling": MKDIR},
        {"captioner": {"extra": {"tools": [{"type": "mcp"}]}}},
        {"features": {"model": MKDIR}},
        {"fields": [{"_target_": "own_steps.Other"}]},
        {"sampling": {"_target_": "own_steps.make"}},
        {"sampling": {"_target_": "own_steps.First", "nested": [MKDIR]}},
        {"sampling": {"_target_": "script.Step"}},
        {"sampling": {"_target_": "ds.inside.Step"}},
        {"format": {"_target_": "io.FileIO", "file": "ran", "mode": "w"}},
        {"format": {"_target_": "fsspec.spec.AbstractBufferedFile"}},
        {"trust_remote_code": True},
        {"exports": [{"format": "folder", "to": "/elsewhere"}]},
        {"trust_remote_code": "${read.options.x}", "read": {"options": {"x": True}}},
        {"input": "${oc.env:SECRET}"},
        {"sampling": {"_target_": "own_steps.First", "x": "\\${oc.env:SECRET}"}},
        {"format": "${oc.create:{_target_: os.mkdir}}"},
    ],
)
def test_a_strangers_settings_are_refused(tmp_path, stored):
    with pytest.raises(UsageError, match="trust_stored=true") as refusal:
        configure(received(tmp_path / "ds", stored))
    assert not (tmp_path / "ran").exists() and "hunter2" not in str(refusal.value)


def test_no_module_is_imported_from_within_the_dataset(tmp_path, monkeypatch):
    request = received(tmp_path / "ds", {"sampling": {"_target_": "inside.Step"}})
    monkeypatch.chdir(tmp_path / "ds")
    with pytest.raises(UsageError, match=r"inside\.Step"):
        configure(request)
    assert not (tmp_path / "ds" / "ran").exists()


def test_stored_settings_cannot_choose_where_the_build_runs(tmp_path):
    stored = {"runner": {"name": "ray"}, "allow_removal": True}
    settings = configure(received(tmp_path / "ds", stored)).settings
    assert (settings.runner.name, settings.allow_removal) == ("local", False)


def test_step_classes_need_no_approval(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(DATA / "released" / "inputs")
    released = shutil.copytree(DATA / "released" / "own", tmp_path / "own")
    assert len(configure({"output": str(released)}).settings.fields) == 2
    stored = {
        "sampling": {"_target_": "own_steps.First"},
        "transform": {"_target_": "torchvision.transforms.v2.Grayscale"},
        "format": {"_target_": "own_steps.Lines"},
    }
    assert configure(received(tmp_path / "ds", stored)).settings.format == stored["format"]


def test_trust_is_given_once_for_those_settings_in_that_place(tmp_path):
    stored = {"trust_remote_code": True, "text": {"encoder": "good/model"}}
    request = received(tmp_path / "ds", stored)
    assert not configure(request | {"trust_remote_code": False}).settings.trust_remote_code
    with pytest.raises(UsageError):
        configure(request)
    configure(request | {"trust_stored": True})
    assert configure(request).settings.trust_remote_code
    for folder, change in (("moved", {}), ("ds", {"text": {"encoder": "other/model"}})):
        with pytest.raises(UsageError, match="a model's own code"):
            configure(received(tmp_path / folder, stored | change))


def test_the_users_own_dataset_refreshes_by_their_approval(build, tmp_path):
    """The reader class is in the current folder only."""
    own = {"sampling": {"_target_": "own_steps.make"}, "format": {"_target_": "own_steps.Lines"}}
    build(input=corpus(tmp_path, 1), output="ds", transform="none", **own)
    assert build(None, output="ds")["records"]["reused"] == 1
    shutil.rmtree(tmp_path / "state")
    with pytest.raises(UsageError, match=r"own_steps\.make"):
        build(None, output="ds")
