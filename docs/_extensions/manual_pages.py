"""Make site pages of Markdown that is written to be read in the repository."""

import os
import re
import shutil
from pathlib import Path

from sphinx.application import Sphinx

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
GENERATED = DOCS / "generated"

# Markdown from outside docs/, and the page that shows it.
BORROWED = {
    ROOT / "README.md": DOCS / "index.md",
    ROOT / "CHANGELOG.md": GENERATED / "changelog.md",
    ROOT / "verify" / "README.md": GENERATED / "theorems.md",
}
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=(?:#[\w-]+)?\))")


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def page_of(path: Path) -> Path:
    """The page that stands for a file or folder of the repository."""
    if path == ROOT / "examples":
        return GENERATED / "examples" / "index.md"
    if path.parent == ROOT / "examples":
        return GENERATED / "examples" / f"{path.stem}.md"
    return BORROWED.get(path, path)


def relink(text: str, source: Path) -> str:
    """Point the links in the text of `source` at pages of the site."""

    def replace(link: re.Match[str]) -> str:
        target = (source.parent / link[0]).resolve()
        if not target.exists():
            return link[0]  # code that looks like a link, or a broken link for Sphinx to report
        return Path(os.path.relpath(page_of(target), page_of(source).parent)).as_posix()

    return LINK.sub(replace, text)


def borrowed_text(source: Path) -> str:
    return relink(source.read_text(encoding="utf-8"), source)


def start_afresh(app: Sphinx) -> None:
    shutil.rmtree(GENERATED, ignore_errors=True)
    for source, page in BORROWED.items():
        if page.parent == GENERATED:
            write(page, borrowed_text(source))


def front_page(contents: str) -> str:
    """The README and the table of contents, which gains any page that it does not list."""
    unlisted = sorted({page.stem for page in DOCS.glob("*.md")} - {"index", *contents.split("\n")})
    more = "\n".join(["```{toctree}", ":caption: More", ":hidden:", "", *unlisted, "```"])
    return "\n\n".join([borrowed_text(ROOT / "README.md"), contents, more if unlisted else ""])


def adapt(app: Sphinx, name: str, text: list[str]) -> None:
    if name == "index":
        text[0] = front_page(text[0])
    elif "/" not in name:
        text[0] = relink(text[0], DOCS / f"{name}.md")


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", start_afresh, priority=100)  # before the other generators
    app.connect("source-read", adapt)
