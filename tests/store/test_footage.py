"""The account of a record's seconds, and the setting that it names."""

import numpy as np
import pytest
from msgspec.structs import replace

from clipkiln.engine.worker.gaps import gaps
from clipkiln.sampling import Scenes
from clipkiln.store import upgrade
from clipkiln.store.footage import Footage
from clipkiln.store.outcomes import ClipOutcome, Facts, Outcome, Shaping
from clipkiln.video.timeline import Timeline

CONFIG = {"sampling": {"name": "window"}, "transform": {"name": "cover"}}
RECORD = Outcome(
    key="k", source="filter.x.mp4", manifest="m", line=1, split="train", fingerprint="f",
    revision=upgrade.REVISION, facts=Facts(200, 20, 48, 80, 10, gaps={"transition": 1.5}),
)  # fmt: skip


def clip(start, end, **more):
    return ClipOutcome("", (8, 8, 8), span=(start, end), **more)


def account(*outcomes):
    footage = Footage()
    for outcome in outcomes:
        footage.add(outcome)
    return footage


def test_overlapping_clips_count_once_and_the_causes_add_up():
    clips = [
        clip(2, 6, reason="motion", message="its motion is 0, below filter.motion.min=1."),
        clip(0, 2),
        clip(1, 3),
        clip(7, 8, shaping=Shaping(planned=(6, 8), remainder=(7, 8))),
        clip(8, 10, reason="corrupt", status="failed"),
    ]
    footage = account(replace(RECORD, clips=clips))
    assert footage.seconds() == {
        "kept": 4, "unsampled": 8.5, "motion": 3, "failed": 2, "transition": 1.5, "edit": 1,
    }  # fmt: skip
    assert footage.best_setting(CONFIG) == ("sampling=scenes", 8.5)


def test_a_rejected_record_loses_all_and_an_unopened_one_is_counted_apart():
    message = "it is 9x9. Add to transform.sizes, or set transform.upscale=true."
    small = replace(RECORD, facts=Facts(200, 20, 9, 9, 10)).rejected(
        "filtered", "too_small", message
    )
    footage = account(small, replace(RECORD, facts=None).rejected("failed", "missing", ""))
    assert footage.seconds() == {"kept": 0, "too_small": 20}
    assert list(footage.remarks(CONFIG)) == [
        "Setting transform.upscale=true would bring back the most: up to 20.0 s.",
        "Not counted: 1 record of unknown length.",
    ]


def test_transitions_and_short_scenes_are_told_from_tails():
    frames = np.arange(30)
    cuts, blended = np.isin(frames, [10, 14, 25]), (frames >= 10) & (frames < 14)
    times = Timeline(frames / 10, 3, frames == 0, (8, 8), 10, cuts=cuts, transitions=blended)
    found = gaps(Scenes(num_frames=8), times, [(0, 0.8), (1.4, 2.2)])
    assert found == pytest.approx({"transition": 0.4, "too_short": 0.5})
