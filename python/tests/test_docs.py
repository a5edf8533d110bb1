"""The blocks of the docs that are marked `python` run as they stand. Those marked `py` need a framework."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_a_page_runs(page, monkeypatch):
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / page).read_text())
    assert blocks
    monkeypatch.chdir(ROOT)
    exec("\n".join(blocks), {})
