"""The first elements of a dataset as an HTML table."""

from collections.abc import Iterable, Iterator
from html import escape
from itertools import islice
from typing import Any

import numpy as np

from ._native import Error

ROWS = 5
CELL_CHARACTERS = 80


def preview(heading: str, elements: Iterator[Any]) -> str:
    rows: list[dict[str, str]] = []
    failure = ""
    try:
        for element in islice(elements, ROWS):
            rows.append(dict(_cells(element, "")))
    except Error as error:
        failure = f"<pre>{escape(str(error))}</pre>"
    names = list(dict.fromkeys(name for row in rows for name in row))
    body = "".join(_row("td", (row.get(name, "") for name in names)) for row in rows)
    return f"<div><code>{escape(heading)}</code><table>{_row('th', names)}{body}</table>{failure}</div>"


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _cells(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | tuple):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _cells(part, f"{name}.{key}" if name else str(key))
        return
    with np.printoptions(threshold=8, edgeitems=2):
        text = value[: 4 * CELL_CHARACTERS].decode(errors="replace") if isinstance(value, bytes) else str(value)
    yield name, text if len(text) <= CELL_CHARACTERS else text[: CELL_CHARACTERS - 1] + "…"
