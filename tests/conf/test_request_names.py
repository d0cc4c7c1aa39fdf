import os

import pytest

from clipkiln import UsageError
from clipkiln.conf.request import from_arguments


@pytest.mark.parametrize("key", ["input", "output"])
def test_a_path_that_is_not_utf8_is_refused(key):
    with pytest.raises(UsageError, match=rf"{key}=.* is not UTF-8.*Rename it"):
        from_arguments([f"{key}=" + os.fsdecode(b"caf\xe9")])
