"""An mdBook preprocessor that lets the pages link to any file of the repository.

The README becomes the front page, and each other file or folder that a page links to becomes a page at the end.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
README = ROOT / "README.md"
# Code is matched first, so that what looks like a link inside it is left alone.
CODE_OR_LINK = re.compile(r"(?s)(`+).*?\1|\]\((?P<path>[^)#:]+)(?P<anchor>#[^)]*)?\)")


def name_of(path: Path) -> str:
    return path.relative_to(ROOT).as_posix()


def page_of(path: Path) -> str:
    return "index.md" if path == README else re.sub(r"\W+", "-", f"repository {name_of(path)}").lower() + ".md"


def relinked(text: str, folder: Path, linked: set[Path]) -> str:
    """The text with links that work in the book. What it links to outside `docs` is added to `linked`."""

    def replace(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        path = (folder / match["path"]).resolve(strict=True)
        if path.is_relative_to(DOCS):
            return f"]({path.relative_to(DOCS).as_posix()}{match['anchor'] or ''})"
        linked.add(path)
        return f"]({page_of(path)}{match['anchor'] or ''})"

    return CODE_OR_LINK.sub(replace, text)


def listing(path: Path) -> str:
    return f"`````{path.suffix[1:] or 'text'}\n{path.read_text('utf-8')}`````\n"


def text_of(path: Path, linked: set[Path]) -> str:
    if path.suffix == ".md":
        return relinked(path.read_text("utf-8"), path.parent, linked)
    if path.is_file():
        return f"# {name_of(path)}\n\n{listing(path)}"
    files = sorted(file for file in path.iterdir() if file.is_file())
    return "\n".join([f"# {name_of(path)}\n", *(f"## {file.name}\n\n{listing(file)}" for file in files)])


def chapter(name: str, page: str, content: str, **more: Any) -> dict[str, Any]:
    return {"Chapter": {"name": name, "path": page, "content": content, "sub_items": [], "parent_names": []} | more}


def main() -> None:
    if sys.argv[1:2] == ["supports"]:
        return
    _, book = json.load(sys.stdin.buffer)
    linked = {README}
    pages = [item["Chapter"] for item in book["items"] if "Chapter" in item]
    for page in pages:
        page["content"] = relinked(page["content"], DOCS, linked)
    texts: dict[Path, str] = {}
    while waiting := linked - texts.keys():
        texts |= {path: text_of(path, linked) for path in waiting}

    front = chapter("tfp", page_of(README), texts.pop(README))
    number, paths = len(pages) + 1, sorted(texts)
    files = [chapter(name_of(path), page_of(path), texts[path], number=[number, n]) for n, path in enumerate(paths, 1)]
    title, entries = "Examples and other files", "".join(f"- [{name_of(path)}]({page_of(path)})\n" for path in paths)
    back = chapter(title, "repository.md", f"# {title}\n\n{entries}", number=[number], sub_items=files)
    json.dump(book | {"items": [front, *book["items"], back]}, sys.stdout)


if __name__ == "__main__":
    main()
