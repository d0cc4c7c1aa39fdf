"""Areas of boxes, against values worked out on paper."""

import pytest

from clipkiln.video.analysis.boxes import covered_share, largest_free_box

LOGO, SUBTITLE = (0.8, 0.0, 0.9, 0.1), (0.2, 0.8, 0.8, 0.9)


def test_covered_share_counts_overlaps_once_and_only_inside_the_part():
    assert covered_share([]) == 0
    assert covered_share([LOGO, SUBTITLE, (0.3, 0.8, 0.9, 0.9)]) == pytest.approx(0.08)
    assert covered_share([LOGO, SUBTITLE], (0, 0.5, 0.5, 1)) == pytest.approx(0.03 / 0.25)
    assert covered_share([LOGO], (0.5, 0.5, 0.5, 0.5)) == 0


@pytest.mark.parametrize(
    ("boxes", "part", "expected"),
    [
        ([], (0.1, 0, 0.9, 1), (0.1, 0, 0.9, 1)),
        ([LOGO, SUBTITLE], (0, 0, 1, 1), (0, 0.1, 1, 0.8)),
        ([LOGO, SUBTITLE], (0, 0, 0.85, 1), (0, 0, 0.8, 0.8)),
        ([LOGO, SUBTITLE], (0, 0.2, 1, 0.7), (0, 0.2, 1, 0.7)),
        ([(0, 0, 1, 1)], (0.1, 0.2, 0.9, 1), (0.1, 0.2, 0.1, 0.2)),
    ],
)
def test_largest_free_box(boxes, part, expected):
    assert largest_free_box(boxes, part) == expected
