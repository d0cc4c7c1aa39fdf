"""Where the tests' data is."""

import os
from pathlib import Path

import pytest

DATA = Path(__file__).parent / "data"
AWKWARD = DATA / "awkward"
REFERENCE = DATA / "reference"
REAL = Path(os.environ.get("CLIPKILN_REAL_DATA", Path(__file__).parents[2] / "shared" / "real"))

needs_real = pytest.mark.skipif(
    not REAL.is_dir(),
    reason="the public sample data is absent; CLIPKILN_REAL_DATA names its folder",
)
