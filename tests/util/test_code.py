"""Which edits to a user's files count as a change of their step."""

import importlib
import sys

import pytest

from clipkiln.util.code import step_code

FILES = {
    "step_main": """
import json
import step_helper
LIMIT = 1
TABLE = {}
TABLE["a"] = 2
UNUSED = 3
def own(): return LIMIT + TABLE["a"]
def other(): return 4
class Base:
    def inherited(self): return 5
class Step(Base):
    def encode(self, record):
        from step_late import late
        return json.dumps([own(), step_helper.help(), late])
if __name__ == "__main__":
    LIMIT = 6
""",
    "step_helper": "from step_deep import deep\ndef help(): return deep + 7  # 10",
    "step_deep": "deep = 8",
    "step_late": "late = 9",
}


@pytest.mark.parametrize("digit", "123456789")
def test_only_the_code_that_a_step_uses_counts(digit, tmp_path, monkeypatch):
    def code(folder, old, new):
        folder.mkdir()
        for name, text in FILES.items():
            (folder / f"{name}.py").write_text(text.replace(old, new))
        monkeypatch.syspath_prepend(folder)
        try:
            return step_code(importlib.import_module("step_main").Step())
        finally:
            for name in FILES:
                sys.modules.pop(name, None)

    changed = code(tmp_path / "a", digit, digit) != code(tmp_path / "b", digit, f"{digit}0")
    assert changed == (digit not in "346")
