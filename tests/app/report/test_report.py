"""The report of a real store whose study file, data and plugin are deleted."""

import base64
import io
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

import partita
from partita.fitting.single_run import make_method, scale_table
from partita.report import Report
from partita.report.convergence import compute_quartile_curves
from partita.report.figures import render_figure
from partita.report.partitions import align_colors
from partita.report.study_results import StudyResults
from partita.report.sweep_plots import build_line_names
from partita.study.leaderboard import build_leaderboard, get_best_run_ids
from partita.tracking import open_study
from partita.tracking.projection import serialize_projection
from partita.tracking.store_uri import build_sqlite_uri
from support.processes import create_store, run_partita, write_file
from support.reports import DATASET_TITLE, find_item, get_study_directory, read_viewer_data

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def uri():
    return build_sqlite_uri(get_study_directory() / "mlflow.db")


@pytest.fixture(scope="module")
def study(uri):
    return open_study(uri=uri)


@pytest.fixture(scope="module")
def report(study):
    return Report(study, plots=["purity,db:population"])


def extract_embedded_files(report, media_type):
    contents = re.findall(rf'"data:{re.escape(media_type)};base64,([^"]*)"', report.html)
    return [base64.b64decode(content) for content in contents]


def select_runs(study, **values):
    table = study.table
    return table[(table[list(values)] == pd.Series(values)).all(axis=1)]


def test_the_page_is_self_contained_and_names_stay_text(report):
    assert not re.search(r'src="(?!data:)|<link|url\(|<b>|<img src=x', report.html)
    assert not re.search(r'href="(?!data:|#|http://127.0.0.1:5000/#/experiments/)', report.html)
    assert report.html.count("<script") == 1
    assert "&lt;script&gt;alert(1)" in report.html
    assert "&lt;img src=x onerror" in report.html
    images = [
        ElementTree.fromstring(svg) for svg in extract_embedded_files(report, "image/svg+xml")
    ]
    assert len(images) == report.html.count("<img ") + report.html.count("data-frame=") > 20
    (figure,) = find_item(report, "convergence").figures
    exported = ElementTree.fromstring(render_figure(figure, "svg"))
    assert "<b>$\\frac$" in "".join(exported.itertext())


def test_the_leaderboard_exports_means_and_standard_deviations(report, study):
    table = pd.read_csv(io.BytesIO(find_item(report, "leaderboard").to_csv()))
    assert set(table["Data set"]) == {"iris", f"'{DATASET_TITLE}"}
    runs = select_runs(study, dataset="iris", objective="db", optimizer="de(population=5)")
    row = table.set_index(["Data set", "Method"]).loc["iris", "db + de(population=5)"]
    expected = [np.mean(runs["ari"]), np.std(runs["score"], ddof=1)]
    assert [row["ARI"], row["Score sd"]] == pytest.approx(expected)
    assert table.loc[table["Method"] == "broken", "Notes"].tolist() == ["3 unfinished"] * 2


def test_the_heat_map_shows_mean_ari(report, study):
    axes = find_item(report, "heat-map").figures[0].axes[0]
    rows = [name.get_text() for name in axes.get_yticklabels()]
    columns = ["".join(name.get_text().split()) for name in axes.get_xticklabels()]
    assert len(axes.texts) == 6
    for text in axes.texts:
        x, y = map(int, text.get_position())
        runs = select_runs(study, objective=rows[y], optimizer=columns[x])
        assert text.get_text() == f"{runs['ari'].mean():.2f}"


def test_quartile_curves_improve_and_end_at_the_final_quartiles(study):
    runs = select_runs(study, dataset="iris", objective="dunn", optimizer="de(population=10)")
    x, quartiles = compute_quartile_curves(StudyResults(study), runs, 200)
    assert x[-1] == 200
    assert quartiles[:, -1] == pytest.approx(np.quantile(runs["score"], [0.25, 0.5, 0.75]))
    assert np.nanmin(quartiles[1]) < quartiles[1, -1]


def test_any_score_is_plotted_against_an_option(report, study):
    axes = find_item(report, "purity-index_db-against-optimizer-population").figures[0].axes
    for panel, score in [(axes[0], "purity"), (axes[2], "index_db")]:
        for line, objective in zip(panel.lines, ["db", "dunn"], strict=True):
            runs = select_runs(study, dataset="iris", objective=objective)
            assert list(line.get_xdata()) == [5, 10, 20]
            means = runs.groupby("optimizer.population")[score].mean()
            assert list(line.get_ydata()) == pytest.approx(list(means))


def test_lines_are_named_by_the_other_varying_options():
    runs = pd.DataFrame(
        {
            "dataset": "iris",
            "optimizer.name": ["de", "de", "ga", "ga"],
            "optimizer.population": [10, 20, 10, 20],
            "optimizer.f": [0.3, 0.5, np.nan, np.nan],
            "optimizer.sigma": [np.nan, np.nan, 0.1, 0.1],
        }
    )
    names = build_line_names(runs, "optimizer.population")
    assert names.tolist() == ["de, f=0.3", "de, f=0.5", "ga", "ga"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plots": ["ari"]}, "SCORE:OPTION"),
        ({"plots": ["joy:population"]}, "Choose from: score, "),
        ({"plots": ["ari:base"]}, "optimizer.population"),
        ({"datasets": ["wine"]}, "Choose from: iris"),
    ],
)
def test_invalid_arguments_list_the_choices(study, options, message):
    with pytest.raises(partita.InputError, match=message):
        Report(study, **options)


def test_agreement_is_spearmans_rho_signed_by_direction(report, study):
    finished = select_runs(study, status="finished").groupby("dataset")
    actual = find_item(report, "index-agreement").data.set_index("Index")["Mean ρ"]
    for index, sign in [("db", -1), ("dunn", 1)]:
        rhos = [spearmanr(runs[f"index_{index}"], runs["ari"])[0] for _, runs in finished]
        assert actual[index] == pytest.approx(sign * np.mean(rhos))


def test_seeds_are_not_counted_as_blocks(report):
    caption = find_item(report, "ranks-0").caption
    assert caption.startswith("Too little data to tell: 7 methods")
    assert "there are 2." in caption


def test_the_diagram_has_the_leaderboards_ranks_and_a_failed_method_last(report):
    overall = find_item(report, "overall").data
    axes = find_item(report, "ranks-0").figure.axes[0]
    labels = sorted(axes.texts, key=lambda label: -label.get_position()[1])
    assert [" ".join(label.get_text().split()) for label in labels] == [
        f"{row.Method} ({row.Rank:.1f})" for row in overall.itertuples()
    ]
    assert [marker.get_offsets()[0, 0] for marker in axes.collections] == overall["Rank"].tolist()
    assert overall[["Method", "Rank"]].iloc[-1].tolist() == ["broken", 8]


def test_the_page_embeds_each_runs_clusters_curve_and_command(report, study):
    viewer_data = read_viewer_data(report)
    for run, viewer_run in zip(study.table.itertuples(), viewer_data["runs"], strict=True):
        assert viewer_run["command"] == (run.command if pd.isna(run.baseline) else None)
        if run.status == "failed":
            assert "onerror" in viewer_run["note"]
            continue
        if run.dataset == "iris":
            labels = study.labels(run.run_id)[study.projection("iris")["row"]]
            assert adjusted_rand_score(labels, list(viewer_run["clusters"])) == 1
        assert len(viewer_run["clusters"]) == len(viewer_data["projections"][run.dataset]["x"])
        if pd.isna(run.baseline):
            assert viewer_run["curve"]["y"][-1] == pytest.approx(run.score, rel=1e-5)


def test_the_page_embeds_only_averages_of_a_users_table(report, study):
    viewer_data = read_viewer_data(report)
    projection = viewer_data["projections"][DATASET_TITLE]
    assert [projection["x"], projection["y"]] == study.projection(DATASET_TITLE)[
        ["x", "y"]
    ].T.to_numpy().tolist()
    lengths = {
        len(run.get("clusters", ""))
        for run in viewer_data["runs"]
        if run["dataset"] == DATASET_TITLE
    }
    assert max(lengths) == len(projection["truth"]) <= 75 / 5


def test_averages_are_colored_by_class_and_by_cluster(report, study):
    points, figure = study.projection(DATASET_TITLE), find_item(report, "partitions").figures[0]
    truth, *clusterings = (axes.collections[0] for axes in figure.axes[len(figure.axes) // 2 :])
    assert np.array_equal(truth.get_offsets(), points[["x", "y"]])
    assert len(points) <= 75 / 5
    colors = [tuple(color) for color in truth.get_facecolors()]
    assert len(set(colors)) == len(set(zip(colors, points["truth"], strict=True))) == 3
    assert len(clusterings) == 3
    X, y = load_iris(return_X_y=True)
    view = scale_table(make_method(scale="standard"), partita.Table(X[::2])).view
    runs, viewer_run = (
        select_runs(study, dataset=DATASET_TITLE, status="finished"),
        read_viewer_data(report)["runs"],
    )
    for index, run_id in runs["run_id"].items():
        reprojected = serialize_projection(
            view, "averages", y[::2], {"cluster": study.labels(run_id)}
        )
        clusters = pd.read_csv(io.BytesIO(reprojected))["cluster"]
        assert clusters.tolist() == points[run_id].tolist()
        assert adjusted_rand_score(clusters, list(viewer_run[index]["clusters"])) == 1
    leaderboard = build_leaderboard(study).query("dataset == @DATASET_TITLE")
    for collection, run_id in zip(clusterings, get_best_run_ids(leaderboard), strict=True):
        assert adjusted_rand_score(points[run_id], list(map(str, collection.get_facecolors()))) == 1


def test_scores_under_different_scalers_are_never_compared():
    create_store()
    settings = {"scale": ["standard", "none"], "baselines": ["kmeans"], "seeds": 1, "budget": 100}
    study = partita.Study(name="s", datasets=["wine"], **GRID, **settings)
    study.run(jobs=1, quiet=True)
    assert study.leaderboard()["objective_rank"].dropna().tolist() == [1, 1]
    report = Report(study.stored)
    assert "Within db" not in report.html
    panels = find_item(report, "convergence").figures[0].axes
    assert [axes.get_label()[:-2] for axes in panels] == ["db, scale=standard", "db, scale=none"]
    assert [len(axes.lines) for axes in panels] == [2, 1]  # The baselines' values are standardized.


@pytest.mark.parametrize("options", [["--dataset", "iris"], ["--plot", "ari:population"]])
def test_a_custom_report_does_not_replace_the_default_report(
    options, uri, study, monkeypatch, command
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    study.store_file("report.html", b"default report")
    default_report = write_file("_script_alert_1_script_-report.html", "default report")
    output = command("report", *options)
    assert "stays as it was" in output.err
    assert output.out.strip() == f"{default_report.stem}-{options[1].replace(':', '_')}.html"
    assert default_report.read_text() == "default report"
    assert study.read_file("report.html") == b"default report"


def test_labels_are_aligned_with_the_true_classes():
    labels, truth = np.array([2, 2, 0, 0, 1, -1]), np.array([0, 0, 1, 1, 2, 2])
    assert align_colors(labels, truth).tolist() == [0, 0, 1, 1, 2, -1]


def test_the_command_writes_stores_and_exports(uri, study, monkeypatch):
    assert run_partita("report").returncode == 2
    assert not Path("mlflow.db").exists()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    result = run_partita("report", "--export", "new/tables")
    assert result.returncode == 0, result.stderr
    page = Path(result.stdout.strip())
    assert page.resolve() == Path.cwd() / "_script_alert_1_script_-report.html"
    assert study.read_file("report.html") == page.read_bytes()
    expected = {"leaderboard.tex", "runs.csv", "heat-map.png", "convergence.svg"}
    assert expected <= {file.name for file in Path("new/tables").iterdir()}
    figures = [svg.with_suffix(".pdf").read_bytes() for svg in Path("new/tables").glob("*.svg")]
    assert all(pdf.startswith(b"%PDF") and b"/Type3" not in pdf for pdf in figures)


UNLABELED = partita.Table(load_iris().data, k=3)
GRID = {"objectives": ["db"], "optimizers": ["de"], "architectures": ["linear"]}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"datasets": [UNLABELED], "baselines": ["hdbscan"]}, "stability over seeds"),
        ({"datasets": [UNLABELED, "wine"], "optimizers": ["de", "ga"]}, "by their rank"),
        ({"objectives": [], "baselines": ["kmeans", "ward"], "seeds": 1}, "there is 1."),
        ({"projection": False, "budget": 1}, "stored no projection"),
        ({"k": [1, 2, 3, 4, 5]}, "Against k"),
        ({"optimizers": ["de(f=0.5)", "ga"]}, "de stands for de(f=0.5)."),
        ({"k": [1]}, "only one method"),
        ({"min_cluster_size": 50, "baselines": ["kmeans"]}, "outside the size bounds</td>"),
        ({"time_limit": 1e-3, "budget": 10**8, "seeds": 1}, "exceeded time_limit=0.001 s"),
        ({"architectures": ["mlp", "mlp(hidden=[4, 4])", "mlp(hidden=[8, 4, 2])"]}, "hidden.count"),
        (
            {"datasets": [{"name": "generated(k=3)", "sweep": {"separation": [0, 1, 2]}}]},
            "Against dataset.separation",
        ),
    ],
)
def test_reports_are_built_for_varied_study_settings(settings, expected):
    create_store()
    study = partita.Study(
        **{"name": "s", "datasets": ["iris"], "seeds": 2, "budget": 100, **GRID, **settings}
    )
    study.run(jobs=1, quiet=True)
    report = Report(study.stored)
    assert (
        expected in report.html + b"".join(extract_embedded_files(report, "image/svg+xml")).decode()
    )


def test_eight_datasets_show_a_difference_and_duplicates_count_once():
    create_store()
    problems = [f"generated(seed={seed}, k=4, separation=2)" for seed in range(8)]
    study = partita.Study(
        name="s",
        datasets=[*problems, {"name": problems[0], "title": "copy"}],
        objectives=["db"],
        architectures=["linear"],
        optimizers=["de"],
        baselines=["kmeans"],
        budget=1,
        seeds=3,
    )
    study.run(jobs=1, quiet=True)
    report = Report(study.stored)
    assert "2 methods on 8 data sets" in find_item(report, "ranks-0").caption
    (row,) = find_item(report, "differences").data.to_numpy().tolist()
    assert row[1:] == ["kmeans", "db + de", pytest.approx(2 / 2**8)]
