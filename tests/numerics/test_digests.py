"""Digests of objects and of module sources."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

from partita.study.identity import compute_identity
from partita_core.descriptions import describe_object
from partita_numerics.kernel_cache import get_kernel_source_digest
from partita_numerics.source_digests import compute_source_digest, read_module_source


@pytest.mark.parametrize("compute_digest", [describe_object, compute_identity])
@pytest.mark.parametrize(
    "create_object",
    [
        lambda number: re.compile("a" * number),
        lambda number: np.ma.masked_array([0, 0], [True, number == 1], fill_value=0),
        lambda number: {"a": number}.values(),
        lambda number: property(lambda _: number),
    ],
)
def test_descriptions_and_identities_distinguish_the_same_objects(compute_digest, create_object):
    first, equal, different = (compute_digest(create_object(number)) for number in (1, 1, 2))
    assert first == equal != different


@pytest.mark.parametrize(
    "statement",
    [
        "lazy import sample.constants",
        "lazy from sample import constants",
        "lazy from sample.constants import FACTOR",
        "lazy from . import constants",
    ],
)
def test_a_source_digest_covers_lazy_imports_without_running_them(statement, monkeypatch):
    Path("sample").mkdir()
    for name, text in {"__init__": "", "kernels": statement, "constants": "FACTOR = 2"}.items():
        Path(f"sample/{name}.py").write_text(text)
    monkeypatch.syspath_prepend(Path.cwd())
    before = compute_source_digest("sample.kernels", read_module_source)
    Path("sample/constants.py").write_text("FACTOR = 30")
    assert compute_source_digest("sample.kernels", read_module_source) != before
    assert "sample" not in sys.modules


def test_a_kernel_digest_covers_a_module_that_is_not_imported_yet(monkeypatch):
    Path("deferred").mkdir()
    Path("deferred/kernels.py").write_text("lazy from deferred.constants import FACTOR")
    Path("deferred/constants.py").write_text("FACTOR = 2")
    monkeypatch.syspath_prepend(Path.cwd())
    expected = compute_source_digest("deferred.kernels", read_module_source)
    assert get_kernel_source_digest("deferred.kernels") == expected
