"""`curate=footage` as settings: with each recipe, and under the user's own keys."""

from importlib.util import find_spec

import pytest

from clipkiln.conf.composition import compose
from clipkiln.conf.request import from_arguments
from clipkiln.engine.assembly import make_pipeline
from clipkiln.errors import UsageError
from clipkiln.transforms.overlays import RemoveOverlays

pytestmark = pytest.mark.skipif(not find_spec("rapidocr"), reason="needs the extra `overlays`")


def pipeline(*words):
    return make_pipeline(compose(from_arguments(["text.tokenizer=bytes", *words])).settings)


def names(steps):
    return [type(step).__name__ for step in steps.transforms]


@pytest.mark.parametrize("recipe", ["t2v", "wan", "ltx2", "open_sora_plan"])
def test_its_steps_go_before_those_of_the_recipe(recipe):
    plain, curated = pipeline(f"recipe={recipe}"), pipeline(f"recipe={recipe}", "curate=footage")
    assert names(curated.transform)[:2] == ["RemoveBorders", "RemoveOverlays"]
    assert curated.transform.transforms[2:] == plain.transform.transforms
    assert type(curated.sampler).__name__ == "Scenes"
    assert curated.sampler.num_frames == plain.sampler.num_frames


def test_any_key_overrides_it():
    made = pipeline(
        "curate=footage", "sampling=tile", "transform.min_area=0.2", "transform.size=64",
        "filter.scores.frozen.max=null", "filter.duplicates=null",
    )  # fmt: skip
    assert type(made.sampler).__name__ == "Tile"
    assert made.transform.transforms[1] == RemoveOverlays(0.2)
    assert made.transform.transforms[2].size == 64
    assert {each.key for each in made.curation.conditions} == {
        "scores.brightness",
        "scores.graphic",
    }
    assert not made.analysis.clip_signatures
    assert names(pipeline("curate=footage", "before_transform=[]").transform) == ["Cover"]
    assert names(pipeline("curate=none").transform) == ["Cover"]


def test_a_step_that_the_user_also_lists_runs_once():
    made = pipeline("curate=footage", "transform=[remove_borders,flip]")
    assert names(made.transform) == ["RemoveBorders", "RemoveOverlays", "Flip"]


def test_its_crops_stay_in_the_build_when_the_transform_runs_on_reading():
    made = pipeline("curate=footage", "transform_on_read=true")
    assert names(made.transform) == ["RemoveBorders", "RemoveOverlays"]
    assert [step["name"] for step in made.read.transform] == ["cover"]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("curate=fotage", "Did you mean footage"),
        ("transform=[flip,remove_overlays]", "remove_overlays .* must be the first step"),
    ],
)
def test_mistakes_are_refused(word, message):
    with pytest.raises(UsageError, match=message):
        pipeline(word)
