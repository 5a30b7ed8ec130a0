"""Every example, every Python block of the docs and every docstring's example runs."""

import doctest
import inspect
import re

import jupytext
import pytest
import recording
from recording import EXAMPLES, ROOT, blocks_of

import convexreg as cr

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = ["any-problem", "prototype-a-penalty", "verify-a-derivation", "teach-the-equivalence"]
PUBLIC = {
    name: getattr(module, name)
    for module in (cr, cr.penalties, cr.losses, cr.plots, cr.estimators)
    for name in module.__all__
}
# A block can run to its end and still print a failure.
SIGNS_OF_TROUBLE = re.compile(r"verdict: (?!agree).*|.*(?:NOT converged|\bnan\b|object at 0x).*")


def troubles(outputs):
    return [sign for output in outputs for sign in SIGNS_OF_TROUBLE.findall(output.printed)]


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_example(script):
    (output,) = recording.run(script)
    assert output.printed
    assert output.files, "the gallery needs a figure"
    assert troubles([output]) == []


@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=lambda page: page.stem)
def test_page(page):
    assert troubles(recording.run(page)) == []


def test_a_failure_is_noticed_on_a_last_line_without_print(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "RECORDS", tmp_path / "records")
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nimport convexreg as cr\nX, y = [[1, 2], [3, 5], [4, 4]], [1, 2, 4]\n"
        "cr.solve(cr.lasso(), X, y, method='subgradient', max_iter=1, strict=False)\n```\n"
    )
    (sign,) = troubles(recording.run(page))
    assert "NOT converged" in sign


def test_a_script_that_only_draws_has_printed_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "RECORDS", tmp_path / "records")
    script = tmp_path / "script.py"
    script.write_text("from matplotlib import pyplot\npyplot.plot([1, 2])\npyplot.show()")
    assert recording.run(script) == [("", ["0-0.png"])]


def test_a_record_is_reused_until_its_code_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "RECORDS", tmp_path / "records")
    script = tmp_path / "script.py"
    script.write_text("import uuid\nuuid.uuid4()")
    first = recording.run(script)
    assert recording.recorded(script) == first
    script.write_text("import uuid\n\nuuid.uuid4()")
    assert recording.recorded(script) != first


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_tutorial_names_the_kernel_of_its_notebook(name):
    notebook = jupytext.read(ROOT / "docs" / f"{name}.md")
    assert notebook.metadata["kernelspec"]["language"] == "python"


def anchors_of(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_the_index_lists_every_page():
    listed = re.findall(
        r"^\| \[[^]]+\]\((\S+\.md)\)", (ROOT / "docs/index.md").read_text("utf-8"), re.M
    )
    assert sorted([*listed, "index.md"]) == [page.name for page in PAGES[1:]]


def test_the_reference_lists_every_public_name():
    """As a call, so that an argument such as `path` does not pass for the function."""
    reference = "".join(
        (ROOT / "docs" / page).read_text("utf-8") for page in ("api.md", "figures.md")
    )
    calls = set(re.findall(r"`(?:cr\.[\w.]*?)?(\w+)\(", reference))
    others = set(re.findall(r"`(?:cr\.)?(\w+Error|penalties|losses|plots|estimators)\b", reference))
    assert set(PUBLIC) - calls - others == set()


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in (PUBLIC[name].__doc__ or "")])
def test_a_docstring_prints_what_it_says(name):
    text = inspect.getdoc(PUBLIC[name])
    example = doctest.DocTestParser().get_doctest(text, {"cr": cr}, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
