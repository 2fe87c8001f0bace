"""Every example, every snippet in the docs and every docstring's example runs."""

import doctest
import importlib
import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pytest.importorskip("matplotlib.pyplot").close("all")


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples(script, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script.name])
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_snippets_and_links(page):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for snippet in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        lines_before = "\n" * text.count("\n", 0, snippet.start(1))
        exec(compile(lines_before + snippet[1], page, "exec"), names)
    for target, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("package", ["kernels", "dmd", "gpca", "reference"])
def test_docstrings(package):
    top = importlib.import_module(f"gramstream.{package}")
    folder = Path(top.__path__[0])
    for file in folder.rglob("*.py"):
        if ">>>" in file.read_text(encoding="utf-8"):
            name = ".".join((top.__name__, *file.relative_to(folder).with_suffix("").parts))
            module = importlib.import_module(name.removesuffix(".__init__"))
            assert not doctest.testmod(module).failed, name
