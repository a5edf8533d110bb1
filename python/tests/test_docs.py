"""The blocks of the docs that are marked `python` run as they stand. Those marked `py` need a framework."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if "\n```python\n" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_prints_what_it_shows(page, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    names = {}
    for code, shown in re.findall(r"(?ms)^```python\n(.*?)^```\n(?:\s*```output\n(.*?)^```)?", page.read_text()):
        exec(code, names)
        printed = capsys.readouterr().out
        assert not shown or printed == shown
