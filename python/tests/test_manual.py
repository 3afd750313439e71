import re
from pathlib import Path

import pytest

from samples import may_reach_the_cap

MANUAL = Path(__file__).parents[2] / "docs/python.md"


@may_reach_the_cap
def test_examples_in_the_manual_run(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    blocks = re.findall(r"^```python\n(.*?)^```", MANUAL.read_text("utf-8"), re.S | re.M)
    assert blocks
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks), "the manual's examples", "exec"), {})
