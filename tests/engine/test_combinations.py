"""Settings that are each sound must be sound together, or be refused with a reason."""

import itertools
import random

import numpy as np
import pytest

from clipkiln import Filtered, UsageError
from clipkiln.conf.composition import compose
from clipkiln.conf.groups import choices
from clipkiln.conf.request import from_arguments
from clipkiln.engine.assembly import make_pipeline
from clipkiln.geometry import Geometry
from clipkiln.transforms import Buckets

# The models' rules, from their repositories: sides are multiples of one, and frames are kn+1.
RULES = {"wan": (16, 4), "hunyuan_video": (16, 4), "cogvideox": (16, 8), "ltx_video": (32, 8)}
OWN_SAMPLER = "sampling._target_=clipkiln.sampling.Tile"
AXES = [
    [f"recipe={name}" for name in sorted(choices()["recipe"])],
    ["", OWN_SAMPLER, *(f"sampling={name}" for name in choices()["sampling"])],
    [
        "",
        "transform=none",
        "transform=center_crop_resize transform.size=100",
        "transform=buckets",
        "transform=[flip,buckets]",
        "transform=[buckets,{name:resize,size:[90,70]}]",
        "transform._target_=clipkiln.transforms.Flip",
    ],
    ["", "filter.duration.min=1", "filter.brightness.min=9", "filter.duplicates=similar"],
    ["", "frames=jpg", "frames=png", "frames=npy", "frames=null"],
]
REASONS = (
    "but these settings read none",
    "these settings read no video",
    "Buckets are assigned at the build",
    "must be built in",
    "frames=null",
    "nothing to be",
    "sampling.short",
)


def pairwise(axes, seed):
    """Combinations in which every two values of different axes meet."""
    rng = random.Random(seed)
    places = list(itertools.combinations(range(len(axes)), 2))
    unmet = {(i, a, j, b) for i, j in places for a in axes[i] for b in axes[j]}
    while unmet:
        i, a, j, b = min(unmet)
        fixed = {i: a, j: b}
        rows = [[fixed.get(n, rng.choice(axis)) for n, axis in enumerate(axes)] for _ in range(30)]
        met = {tuple(row): {(i, row[i], j, row[j]) for i, j in places} & unmet for row in rows}
        best = max(met, key=lambda row: len(met[row]))
        unmet -= met[best]
        yield " ".join(best)


def pipeline_of(words):
    arguments = ["text.tokenizer=null", "features.streams=[rgb]", *words.split()]
    return make_pipeline(compose(from_arguments(arguments)).settings)


def size_of(pipeline, source):
    return pipeline.transform.plan(Geometry(source), np.random.default_rng(0)).size


@pytest.mark.parametrize("every", [5, pytest.param(1, marks=pytest.mark.slow)])
def test_each_pair_of_settings_keeps_the_recipes_rules_or_is_refused(every):
    kept = set()
    for words in list(pairwise(AXES, seed=0))[::every]:
        try:
            pipeline = pipeline_of(words)
        except UsageError as error:
            assert any(reason in str(error) for reason in REASONS), (words, error)
            continue
        recipe = pipeline.settings.recipe
        kept.add(recipe)
        if recipe in RULES:
            stride, frame_stride = RULES[recipe]
            for source in ((1080, 1920), (1001, 1333), (1920, 1080)):
                assert all(side % stride == 0 for side in size_of(pipeline, source)), words
            last = pipeline.transform.transforms[-1]
            assert isinstance(last, Buckets), words
            assert all(last.fit_frames(count) % frame_stride == 1 for count in (39, 64, 200)), words
    assert kept & RULES.keys() and kept - RULES.keys()


@pytest.mark.parametrize(
    ("words", "sizes"),
    [
        ("recipe=wan transform=[flip,buckets]", [(720, 1280), (1280, 720), (480, 832)]),
        ("recipe=wan transform.size=[480,832]", [(480, 832), (832, 480), (480, 832)]),
        (
            "recipe=wan transform=[flip,buckets] transform.size=[480,832]",
            [(480, 832), (832, 480), (480, 832)],
        ),
        ("recipe=wan transform.size=[320,544]", [(320, 544), (544, 320), (320, 544)]),
        ("recipe=hunyuan_video transform.size=[544,960]", [(544, 960), (960, 544), (544, 960)]),
        ("recipe=open_sora_plan transform=[flip,center_crop_resize]", [(512, 512)] * 3),
        ("recipe=t2v transform=[flip,center_crop_resize] transform.size=64", [(64, 64)] * 3),
    ],
)
def test_a_recipes_sizes_survive_other_transform_settings(words, sizes):
    pipeline = pipeline_of(words)
    assert [size_of(pipeline, one) for one in ((1080, 1920), (1920, 1080), (576, 1024))] == sizes


def test_a_smaller_video_gets_no_size_that_the_recipe_lacks():
    pipeline = pipeline_of("recipe=wan transform.size=[480,832]")
    assert size_of(pipeline, (360, 640)) == (352, 640)
    with pytest.raises(Filtered, match="240x416"):
        size_of(pipeline, (180, 320))


@pytest.mark.parametrize("words", ["kinetics mode=valid", "wan", "sam2"])
def test_a_users_sampler_gets_only_its_own_parameters(words):
    settings = pipeline_of(f"recipe={words} {OWN_SAMPLER} sampling.stride=2").settings
    assert settings.sampling == {"_target_": "clipkiln.sampling.Tile", "stride": 2}
