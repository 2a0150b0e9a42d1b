"""The manual's Python examples and the notebooks run, and the manual's links resolve."""

import re

import pytest

from support.docs import run_page
from support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        pytest.param("docs/plugins.md", marks=pytest.mark.slow),
        "docs/tutorial.md",
        pytest.param("docs/benchmark.md", marks=pytest.mark.slow),
        "docs/steering.md",
        pytest.param("docs/sql.md", marks=pytest.mark.slow),
        "docs/external-scores.md",
        "docs/large-tables.md",
        "docs/metrics.md",
        "docs/encoders.md",
        pytest.param("docs/explaining.md", marks=pytest.mark.slow),
        pytest.param("docs/pareto.md", marks=pytest.mark.slow),
        pytest.param("docs/deap-and-pymoo.md", marks=pytest.mark.slow),
        pytest.param("docs/scikit-learn.md", marks=pytest.mark.slow),
    ],
)
def test_the_python_examples_run(page):
    run_page(page)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["segment_a_table", "test_an_index"])
def test_the_notebook_runs(name, tmp_path, monkeypatch):
    import nbformat
    from jupyter_client import AsyncKernelManager
    from nbclient import NotebookClient

    # Keeps the developer's own kernels, settings and history out of it.
    for variable in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    notebook = nbformat.read(ROOT / "examples" / f"{name}.ipynb", as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code), "Store the notebook without outputs."

    kernel = AsyncKernelManager(ip="127.0.0.1")
    NotebookClient(notebook, kernel).execute(cleanup_kc=True)

    assert "text/html" in code[-1].outputs[-1].data


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
