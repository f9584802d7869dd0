"""Run the examples and the code of pictures.md, and show what they print and draw."""

import ast
import contextlib
import io
import re
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import matplotlib.pyplot as plt
from manual_pages import GENERATED, ROOT, write
from sphinx.application import Sphinx

GALLERY = GENERATED / "examples"


def run(code: str, names: dict[str, Any], stem: str) -> tuple[str, list[str]]:
    """What the code prints, and the files in which its figures are saved."""
    plt.switch_backend("Agg")
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.object(plt, "show"),
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        exec(compile(code, stem, "exec"), names)
    GALLERY.mkdir(parents=True, exist_ok=True)
    pictures = [f"{stem}-{number}.png" for number in plt.get_fignums()]
    for number, picture in zip(plt.get_fignums(), pictures, strict=True):
        plt.figure(number).savefig(GALLERY / picture, dpi=110, bbox_inches="tight")
    plt.close("all")
    return printed.getvalue(), pictures


def images(pictures: list[str], description: str) -> list[str]:
    return [f"![{description}](/generated/examples/{picture})" for picture in pictures]


def write_example(script: Path) -> list[str]:
    """Write the script's page, and return its paragraphs for the index."""
    code = script.read_text(encoding="utf-8")
    # The docstring is a title, a blank line and a description.
    title, description = str(ast.get_docstring(ast.parse(code))).split("\n\n", 1)
    title, body = title.rstrip("."), code.split('"""', 2)[2].strip()
    printed, pictures = run(code, {"__name__": "__main__"}, script.stem)
    shown = images(pictures, title)
    parts = [f"# {title}", description, *shown, f"```python\n{body}\n```"]
    parts += [f"`python examples/{script.name}` prints:", f"```text\n{printed}```"]
    write(GALLERY / f"{script.stem}.md", "\n\n".join(parts))
    return [f"## [{title}]({script.stem}.md)", description, *shown[:1]]


def write_gallery(app: Sphinx) -> None:
    scripts = sorted(ROOT.glob("examples/*.py"))
    parts = ["# Examples", "Each is a script in `examples/`. Its pictures need the extra `plot`."]
    parts += [paragraph for script in scripts for paragraph in write_example(script)]
    parts += ["\n".join(["```{toctree}", ":hidden:", "", *(s.stem for s in scripts), "```"])]
    write(GALLERY / "index.md", "\n\n".join(parts))


def illustrate(app: Sphinx, name: str, text: list[str]) -> None:
    names: dict[str, Any] = {}

    def with_pictures(block: re.Match[str]) -> str:
        _, pictures = run(block[1], names, f"{name}-{block.start()}")
        return "\n\n".join([block[0], *images(pictures, "What the code above draws")])

    if name == "pictures":
        text[0] = re.sub(r"(?ms)^```python\n(.*?)^```", with_pictures, text[0])


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_gallery)
    app.connect("source-read", illustrate)
