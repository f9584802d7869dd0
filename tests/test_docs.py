"""The manual's code runs, and its links and source paths lead somewhere."""

import re
import runpy

import matplotlib.pyplot as plt
import pytest

from tests.processes import ROOT

PAGES = [ROOT / "README.md", ROOT / "verify" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = ["kernelnb", "tests", "benchmarks", "examples", "verify"]
plt.switch_backend("Agg")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: None)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page(page):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for code in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if "import skl2onnx" in code:  # its releases can lag behind scikit-learn's
            pytest.importorskip("skl2onnx", exc_type=ImportError)
        exec(compile(code, page.name, "exec"), names)
    for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", re.sub(r"`[^`]*`", "", text)):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(script, capsys):
    runpy.run_path(script, run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_source_paths_exist(page):
    """A path starts at the repository or the package. A bare file name may be in any folder."""
    names = {path.name for folder in SOURCES for path in (ROOT / folder).rglob("*.py")}
    text = re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))
    for path in re.findall(r"`([\w./-]+(?:\.py|\.md|/))`", text):
        assert path in names or (ROOT / path).exists() or (ROOT / "kernelnb" / path).exists(), path


def test_the_architecture_page_names_every_package():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    for marker in (ROOT / "kernelnb").glob("*/**/__init__.py"):
        assert f"`{marker.parent.relative_to(ROOT / 'kernelnb').as_posix()}/`" in text
