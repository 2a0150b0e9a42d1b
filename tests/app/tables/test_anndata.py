"""AnnData objects and .h5ad files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csc_matrix, csr_matrix, issparse
from sklearn.metrics import adjusted_rand_score
lazy import anndata

import partita
from partita.tables.reader import h5ad
from support.tables import load_table

GENES = [f"GENE{j}" for j in range(150)]
GENES[:3] = MARKERS = ["CD3D", "MS4A1", "LYZ"]
FIT_ARGUMENTS = ["-k", 3, "--no-track"]
needs_extra = pytest.mark.anndata


def make_cells(convert=csr_matrix):
    """Return counts in which each of three cell types has a marker and 20 other raised genes."""
    rng, types = np.random.default_rng(0), np.arange(240) % 3
    rates = np.full((3, len(GENES)), 0.1)
    for index in range(3):
        rates[index, 20 * index + 20 : 20 * index + 40], rates[index, index] = 2, 30
    obs = pd.DataFrame(
        {"cell_type": pd.Categorical(np.array(["T", "B", "Mono"])[types]), "weight": 1 + types},
        index=[f"AAC-{row}" for row in range(len(types))],
    )
    X = convert(rng.poisson(rates[types]).astype(np.float32))
    return anndata.AnnData(X, obs, pd.DataFrame(index=GENES), obsm={"X_pca": np.ones((240, 2))})


def fit_model(X, **settings):
    return partita.NeuralClustering(3, random_state=0, **settings).fit(X)


@needs_extra
@pytest.mark.parametrize("is_backed", [False, True])
@pytest.mark.parametrize("convert", [csr_matrix, csc_matrix, np.array])
def test_an_object_gives_the_labels_of_its_matrix_with_gene_names(convert, is_backed):
    cells = make_cells(convert)
    expected = fit_model(cells.X).labels_
    if is_backed:
        cells.write_h5ad("cells.h5ad")
        cells = anndata.read_h5ad("cells.h5ad", backed="r")
    model = fit_model(cells)
    assert model.labels_.tolist() == expected.tolist()
    assert adjusted_rand_score(cells.obs["cell_type"], expected) == 1
    assert model.feature_names_in_.tolist() == GENES
    assert model.predict(cells[:50]).tolist() == expected[:50].tolist()
    assert model.predict(cells, details=True).index.equals(cells.obs_names)
    assert model.score(cells) > 0.1
    assert np.isfinite(partita.score("db", cells, cells.obs["cell_type"], scale="auto"))
    explanation = model.explain(cells, resamples=0)
    assert all(gene in str(explanation) for gene in [*MARKERS, "AAC-"])


@needs_extra
@pytest.mark.parametrize("convert", [csr_matrix, np.array])
def test_genes_are_matched_by_name(convert):
    cells = make_cells(convert)
    fit_model(cells[:, :140], feature_weights={"GENE5": 0}).save("model.partita")
    model = partita.load("model.partita")
    expected, shuffled = model.predict(cells[:, :140]), cells[:, ::-1]
    assert adjusted_rand_score(cells.obs["cell_type"], expected) == 1
    assert model.predict(shuffled[:, shuffled.var_names != "GENE5"]).tolist() == expected.tolist()
    assert model.predict(shuffled.to_df()).tolist() == expected.tolist()
    assert np.trace(model.compute_transitions(model, shuffled)) == len(cells)
    with pytest.raises(partita.InputError, match="requires the column 'CD3D'"):
        model.predict(cells[:, 1:])


@needs_extra
def test_a_sparse_matrix_is_never_made_dense():
    """A dense copy would exceed the limit of 20,000 columns."""
    cells = make_cells()
    X = csr_matrix((cells.X.data, cells.X.indices, cells.X.indptr), (240, 30_000))
    wide = anndata.AnnData(X, var=pd.DataFrame(index=[f"g{j}" for j in range(30_000)]))
    model = fit_model(wide)
    assert model.predict(wide[:, ::-1]).tolist() == model.labels_.tolist()
    with np.errstate(invalid="raise"):
        assert "high g0 " in str(model.explain(wide, resamples=0))


@needs_extra
def test_invalid_objects():
    cells = make_cells(np.array)
    with pytest.raises(partita.InputError, match="has no matrix X"):
        fit_model(anndata.AnnData(obs=cells.obs))
    with pytest.raises(partita.InputError, match="'cell_type' is categorical or encoded"):
        fit_model(cells.obs).predict(cells)
    with pytest.raises(partita.InputError, match=r"20 unnamed columns, but .* has 150"):
        fit_model(cells.X[:, :20]).predict(cells)


@needs_extra
@pytest.mark.parametrize("convert", [csr_matrix, csc_matrix, np.array])
def test_a_file_is_fitted_scored_and_labeled(command, convert, monkeypatch):
    monkeypatch.setattr(h5ad, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(h5ad, "_MIN_BLOCK_ROWS", 100)
    (cells := make_cells(convert)).write_h5ad("cells.h5ad")
    assert issparse(load_table("cells.h5ad").X) == issparse(cells.X)
    options = ["--label", "cell_type", "--save", "model", "--out", "labeled.h5ad"]
    output = command("fit", "cells.h5ad", *FIT_ARGUMENTS, *options, "--explain", "--resamples", 0)
    assert all(gene in output.out for gene in [*MARKERS, "AAC-"])
    labeled = anndata.read_h5ad("labeled.h5ad")
    pd.testing.assert_frame_equal(labeled.obs.drop(columns="cluster"), cells.obs)
    assert (labeled.X != cells.X).sum() == 0 and "X_pca" in labeled.obsm
    assert labeled.obs["cluster"].dtype == "category"
    assert adjusted_rand_score(cells.obs["cell_type"], labeled.obs["cluster"]) == 1

    cells[:, ::-1].copy().write_h5ad("reversed.h5ad")
    command("predict", "model", "reversed.h5ad", "--details", "--out", "labels.csv")
    labels = pd.read_csv("labels.csv", index_col="obs_names")
    assert list(labels) == [*cells.obs, "cluster", "confidence", "strangeness"]
    assert labels["cluster"].to_dict() == labeled.obs["cluster"].to_dict()
    output = command("score", "labeled.h5ad", "--label", "cluster", "--index", "db", "--json")
    expected = partita.score("db", cells, labels["cluster"], scale="auto")
    assert json.loads(output.out)["db"] == pytest.approx(expected)


@needs_extra
def test_options_name_genes_or_annotations():
    (cells := make_cells()).write_h5ad("cells.h5ad")
    options = {"columns": MARKERS, "drop": ["MS4A1"], "sample_weight": "weight"}
    table = load_table("cells.h5ad", known_labels="cell_type", **options)
    assert table.features == ["CD3D", "LYZ"]
    assert np.array_equal(table.X, cells[:, table.features].X.toarray())
    assert table.sample_weight.tolist() == cells.obs["weight"].tolist()
    assert table.known_labels.tolist() == cells.obs["cell_type"].tolist()


@needs_extra
def test_a_study_takes_a_file_and_an_object():
    (cells := make_cells()).write_h5ad("cells.h5ad")
    table = partita.Table(cells, labels=cells.obs["cell_type"].to_numpy(), k=3)
    datasets = [{"path": "cells.h5ad", "label": "cell_type", "k": 3}, table]
    study = partita.Study(name="cells", datasets=datasets, baselines=[], seeds=[0])
    assert study.run(jobs=1)["ari"].tolist() == [1, 1]


@needs_extra
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cells.h5ad", "--label", "celltypes"], "Did you mean 'cell_type'?"),
        (["cells.h5ad", "--drop", "CD4"], "there is no variable 'CD4'"),
        (["cells.h5ad", "--categorical", "LYZ"], "--categorical does not apply"),
        (["cells.h5ad", "--encode", "LYZ=vector"], "not to an AnnData matrix"),
        (["cells.h5ad", "--out", "out.h5ad.gz"], "cannot be gzipped"),
        (["*.h5ad"], "one such file at a time"),
        (["truncated"], "truncated is damaged"),
    ],
)
def test_invalid_files(command, arguments, message):
    make_cells().write_h5ad("cells.h5ad")
    Path("truncated").write_bytes(Path("cells.h5ad").read_bytes()[:5_000])
    assert message in command("fit", *arguments, *FIT_ARGUMENTS, status=2).err


def test_h5ad_output_needs_h5ad_input(command):
    output = command("fit", "iris", "--out", "out.h5ad", "--no-track", status=2)
    assert "needs an .h5ad file as input" in output.err


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setattr("partita_core.errors.find_spec", lambda name: None)
    Path("cells.h5ad").write_bytes(b"\x89HDF\r\n\x1a\n")
    assert "pip install anndata" in command("fit", "cells.h5ad", "--no-track", status=2).err
