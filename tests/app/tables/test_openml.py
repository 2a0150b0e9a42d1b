"""The `openml` and UCI datasets. scikit-learn's downloader and cache run against a mock."""

import hashlib
import io
import json
from urllib.error import URLError

import numpy as np
import pytest
from sklearn.datasets import _openml

from partita import InputError
from partita_registry.registry import registry

pytestmark = pytest.mark.filterwarnings("ignore:A network error occurred")


class MockResponse(io.BytesIO):
    def info(self):
        return {}


class MockOpenml:
    """A mock of `urlopen` that serves the published datasets, and raises for other URLs."""

    def __init__(self):
        self.pages, self.request_count = {}, 0

    def publish(self, dataset_id, columns, rows, format="ARFF"):
        """`columns` maps names to ARFF types. The last is the target."""
        head = [f"@attribute {name} {arff_type}" for name, arff_type in columns.items()]
        lines = ["@relation mock", *head, "@data", *(",".join(map(str, row)) for row in rows)]
        arff = "\n".join([*lines, ""]).encode()
        description = {
            "id": dataset_id,
            "file_id": dataset_id,
            "status": "active",
            "format": format,
            "default_target_attribute": list(columns)[-1],
            "description": "",
            "url": f"https://openml.invalid/download/{dataset_id}",
            "md5_checksum": hashlib.md5(arff).hexdigest(),
        }
        features = [
            {
                "index": i,
                "name": name,
                "number_of_missing_values": 0,
                "data_type": "numeric" if arff_type == "numeric" else "nominal",
                "is_target": json.dumps(i == len(columns) - 1),
                "is_ignore": "false",
                "is_row_identifier": "false",
            }
            for i, (name, arff_type) in enumerate(columns.items())
        ]
        quality = {"name": "NumberOfInstances", "value": len(rows)}
        pages = {
            "data": {"data_set_description": description},
            "features": {"data_features": {"feature": features}},
            "qualities": {"data_qualities": {"quality": [quality]}},
        }
        self.pages |= {(key, str(dataset_id)): json.dumps(p).encode() for key, p in pages.items()}
        self.pages["download", str(dataset_id)] = arff

    def __call__(self, request):
        self.request_count += 1
        page = self.pages.get(tuple(request.full_url.split("/")[-2:]))
        if page is None:
            raise URLError("Name or service not known")
        return MockResponse(page)


@pytest.fixture(autouse=True)
def site(monkeypatch, tmp_path):
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "cache"))
    monkeypatch.delenv("PARTITA_UCI", raising=False)
    monkeypatch.setattr(_openml, "urlopen", mock := MockOpenml())
    monkeypatch.setattr(_openml.time, "sleep", lambda seconds: None)
    return mock


def load_dataset(name, **options):
    return registry.build("dataset", name, options).load()


def make_values(row_count, column_count):
    return np.random.default_rng(0).normal(size=(row_count, column_count)).round(4)


@pytest.mark.parametrize(
    ("name", "dataset_id", "columns", "k"),
    [
        ("glass", 41, 9, 6),
        ("banknote", 1462, 4, 2),
        ("wine_white", 40498, 11, 5),
        ("wine_red", 40691, 11, 4),
        ("segment", 36, 19, 7),
        ("magic", 1120, 10, 2),
    ],
)
def test_uci_dataset_is_downloaded_once(site, name, dataset_id, columns, k):
    X, classes = make_values(30, columns), ["a", "b", "c"] * 10
    header = {f"V{i}:": "numeric" for i in range(columns)} | {"class:": "{a,b,c}"}
    site.publish(dataset_id, header, [[*row, c] for row, c in zip(X, classes, strict=True)])
    table, request_count = load_dataset(name), site.request_count
    assert np.array_equal(table.X, X)
    assert (table.labels.tolist(), table.k) == (classes, k)
    assert any("has 30 rows; the original has" in note for note in table.notes)
    assert np.array_equal(load_dataset(name).X, X)
    assert site.request_count == request_count


def test_download_error_explains_offline_use():
    with pytest.raises(InputError, match=r"not known.*wine-red\.csv.*folder=.*PARTITA_UCI"):
        load_dataset("wine_red")
    with pytest.raises(InputError, match=r"openml\.org/d/7 and pass its path"):
        load_dataset("openml", id=7)


def test_local_directory_is_read_without_a_request(site, tmp_path, monkeypatch):
    X = make_values(40, 4)
    rows = np.column_stack([X, np.arange(40) % 2])
    np.savetxt(tmp_path / "banknote.csv", rows, "%.6g", ",", header="a,b,c,d,label", comments="")
    assert np.array_equal(load_dataset("banknote", folder=str(tmp_path)).X, X)
    monkeypatch.setenv("PARTITA_UCI", str(tmp_path))
    assert len(set(load_dataset("banknote").labels)) == 2
    with pytest.raises(InputError, match=r"no file .*glass\.csv"):
        load_dataset("glass")
    (tmp_path / "banknote.csv").rename(tmp_path / "glass.csv")
    with pytest.raises(InputError, match="4 feature columns, but glass has 9"):
        load_dataset("glass")
    assert site.request_count == 0


def test_a_nominal_target_gives_labels_and_k_but_a_numeric_one_does_not(site):
    X = make_values(20, 3)
    rows = [[*row[:2], "xy"[i % 2]] for i, row in enumerate(X)]
    site.publish(1, {"a": "numeric", "b": "numeric", "kind": "{x,y,unused}"}, rows)
    site.publish(2, dict.fromkeys(["a", "b", "price"], "numeric"), X)
    assert (load_dataset("openml", id=1).k, load_dataset("openml", id=1, k=5).k) == (2, 5)
    prices = load_dataset("openml", id=2)
    assert (prices.features, prices.labels, prices.k) == (["a", "b"], None, None)
    assert "price" in prices.excluded_columns


@pytest.mark.parametrize(("classes", "expected"), [(["-1", "0", "1"], 2), (["-1", "1"], 2)])
def test_noise_label_does_not_count_toward_k(site, classes, expected):
    rows = [[i / 7, classes[i % len(classes)]] for i in range(12)]
    site.publish(8, {"a": "numeric", "kind": "{-1,0,1}"}, rows)
    assert load_dataset("openml", id=8).k == expected


def test_nominal_values_stay_distinct_and_an_empty_column_is_excluded(site):
    columns = {"a": "numeric", "code": "{1,01}", "void": "{u,v}", "kind": "{1,01,1.0}"}
    rows = [[i / 7, ["1", "'01'"][i % 2], "?", ["1", "01", "1.0"][i % 3]] for i in range(12)]
    site.publish(4, columns, rows)
    table = load_dataset("openml", id=4)
    assert (table.features, table.excluded_columns) == (
        ["a", "code=01", "code=1"],
        {"void": "empty"},
    )
    assert (table.labels.tolist(), table.k) == (["1", "01", "1.0"] * 4, 3)


@pytest.mark.parametrize("default_target", [None, "", "a", "KIND"])
def test_the_feature_list_identifies_the_target(site, default_target):
    rows = [[i / 7, ["x", "y", "?"][i % 3]] for i in range(15)]
    site.publish(5, {"a": "numeric", "kind": "{x,y}"}, rows)
    page = json.loads(site.pages["data", "5"])
    page["data_set_description"]["default_target_attribute"] = default_target
    site.pages["data", "5"] = json.dumps(page).encode()
    features = json.loads(site.pages["features", "5"])
    features["data_features"]["feature"][1]["number_of_missing_values"] = 5
    site.pages["features", "5"] = json.dumps(features).encode()
    table = load_dataset("openml", id=5)
    assert (table.features, table.labels.tolist()) == (["a"], ["x", "y", None] * 5)


@pytest.mark.parametrize("page", ["data", "features"])
@pytest.mark.parametrize("response", [b"{}", b"[]", b"null"])
def test_a_malformed_response_is_an_input_error(site, page, response):
    site.publish(6, dict.fromkeys("ab", "numeric"), make_values(10, 2))
    site.pages[page, "6"] = response
    with pytest.raises(InputError, match="response for dataset 6 is malformed"):
        load_dataset("openml", id=6)


def test_sparse_dataset_gets_default_values(site):
    columns = {"a": "numeric", "colour": "{red,blue}", "b": "numeric", "kind": "{x,y}"}
    rows = [["{0 1.5, 1 blue}"], ["{2 4, 3 y}"], ["{0 ?, 1 ?, 2 7}"]] * 5
    site.publish(3, columns, rows, "Sparse_ARFF")
    table = load_dataset("openml", id=3)
    assert table.features == ["a", "colour=blue", "colour=red", "b"]
    np.testing.assert_array_equal(table.X, [[1.5, 1, 0, 0], [0, 0, 1, 4], [np.nan, 0, 0, 7]] * 5)
    assert (table.labels.tolist(), table.k) == (["x", "y", "x"] * 5, 2)
