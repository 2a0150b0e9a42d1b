"""Numbers with a unit or a currency, in training and in prediction."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import partita
from partita import ColumnWarning, InputError
from partita.tables.frames import to_table
from partita.tables.units import split_quantities, split_quantity
from support.tables import join_notes, load_table, read_content, save_workbook

QUANTITIES = {
    "61.3 kg": ("61.3", "kg"),
    "104,3cm": ("104,3", "cm"),
    "-5 °C": ("-5", "°C"),
    "1\xa0200\xa0m²": ("1\xa0200", "m²"),
    "12 mg/dL": ("12", "mg/dL"),
    "850 sq ft": ("850", "sq ft"),
    "220V": ("220", "V"),
    "1e3 Hz": ("1e3", "Hz"),
    "R$ 1.234,56": ("1.234,56", "R$"),
    "-R$ 12": ("-12", "R$"),
    "(USD 12)": ("(12)", "USD"),
    "Rp2390": ("2390", "Rp"),
    "12 EUR": ("12", "EUR"),
    "12 zł": ("12", "zł"),
    "1200円": ("1200", "円"),
    "$5/month": ("5", "$ /month"),
}
NOT_QUANTITIES = ["A12", "Q1", "Room 5", "SKU 123", "v1.2", "12B", "1011AB", "4th", "5 pm", "5 Jan"]
NOT_QUANTITIES += ["12 Main Street", "18-25 years", "10+ years", "12", "1e3", "kg", ""]
WEIGHTS = np.r_[np.linspace(50, 60, 40), np.linspace(90, 100, 40)].round(1)
AGES = np.tile([31.5, 42.25, 37.75, 55.5], 20) + WEIGHTS


def create_frame(template="{} kg", values=WEIGHTS):
    return pd.DataFrame({"weight": list(map(template.format, values)), "age": AGES})


@pytest.fixture(scope="module")
def model():
    return partita.NeuralClustering(2, start="kmeans", budget=1, random_state=0).fit(create_frame())


def test_scalar_and_vectorized_splits_agree_with_the_expected_parts():
    expected = QUANTITIES | {cell: (cell, "") for cell in NOT_QUANTITIES}
    assert {cell: split_quantity(cell) for cell in expected} == expected
    numbers, units = split_quantities(pa.array(list(expected)))
    assert list(zip(numbers.to_pylist(), units.to_pylist(), strict=True)) == [*expected.values()]


@pytest.mark.parametrize("template", ["{} kg", "{}cm", "R$ {}", "{} EUR", "Rp{}"])
def test_one_unit_is_a_number_in_every_source(template):
    frame = create_frame(template)
    frame.to_parquet("table.parquet")
    tables = [to_table(frame), load_table("table.parquet"), read_content(frame.to_csv(index=False))]
    tables.append(load_table(save_workbook(data=[list(frame), *frame.to_numpy().tolist()])))
    for table in tables:
        np.testing.assert_allclose(table.X, np.c_[WEIGHTS, AGES])
        assert f"weight ({template.format('').strip()})" in join_notes(table)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["R$ 1.234", "R$ 1.234,56", "R$ 12,50"], [1234, 1234.56, 12.5]),
        (["Rp950.000", "Rp2.390.000", "Rp500"], [950_000, 2_390_000, 500]),
        (["1,250 kg", "1,250.5 kg", "7 Kg"], [1250, 1250.5, 7]),
        (["1,250 kg", "1,5 kg", "NA"], [1.25, 1.5, np.nan]),
        (["1 year", "2 years", "0", "7 Years"], [1, 2, 0, 7]),
    ],
)
def test_localized_quantities(cells, expected):
    frame = pd.DataFrame({"amount": cells, "name": list("abcd")[: len(cells)]})
    for table in to_table(frame), read_content(frame.to_csv(index=False, sep=";")):
        np.testing.assert_array_equal(table.X[:, 0], expected)


def test_ambiguous_mark_in_a_quantity_is_an_error():
    with pytest.raises(InputError, match="ambiguous decimal mark"):
        read_content("a;b\n1.250 kg;3\n2.500 kg;7\n4.125 kg;4\n")


@pytest.mark.parametrize(
    ("template", "other", "reason"),
    [
        ("{} kg", "130 lb", "kg and lb"),
        ("{} mW", "2 MW", "mW and MW"),
        ("${}", "€5", "$ and €"),
        ("{}k", "900", "k and none"),
    ],
)
def test_mixed_units_are_excluded_also_after_the_first_block(template, other, reason):
    lines = [f"{template.format(i / 4)},{i % 7}" for i in range(2_000)]
    table = read_content("\n".join(["amount,day", *lines, f"{other},3"]))
    assert table.excluded_columns == {"amount": f"mixed units: {reason}"}


@pytest.mark.parametrize("template", ["A{}", "Q{}", "Room {}", "{}B", "{}th"])
def test_codes_stay_categories(template):
    table = to_table(create_frame(template, np.arange(80) % 4 + 4))
    assert table.columns[0].categories == [template.format(i) for i in range(4, 8)]


def test_a_unit_in_a_column_of_plain_numbers_stays_text():
    table = to_table(create_frame("{}", [*WEIGHTS[:-1], "130 lb"]))
    assert np.isnan(table.X[-1, 0])


def test_titles_totals_and_headers_are_recognized_around_quantities():
    body = "a,5 kg\nb,7.5 kg\nc,12 kg\nd,3 kg\n"
    for content in body, f"Report,\nname,mass\n{body}Total,27.5 kg\n":
        assert read_content(content).X[:, 0].tolist() == [5, 7.5, 12, 3]
    assert read_content("400 nm,410 nm\n1.5,2\n3,4.5\n2,7\n").features == ["400 nm", "410 nm"]
    assert len(read_content("a,b\n1.5,5 kg\n2.5,7 kg\n4,9 kg\n,3 kg\n").X) == 4


@pytest.mark.parametrize(
    "content",
    [
        "body mass\n61.5 kg\n70 kg\n82.25 kg\n",
        "mass\n61,5 kg\n70 kg\n82,25 kg\n",
        "mass;run\n61,5 kg;1,5 km\n70 kg;2,5 km\n82,25 kg;7,5 km\n",
    ],
)
def test_spaces_and_commas_in_quantities_are_no_separators(content):
    assert read_content(content).X[:, 0].tolist() == [61.5, 70, 82.25]


def test_a_saved_model_reads_its_unit(model):
    model.save("model.npz")
    labels = partita.load("model.npz").predict(create_frame())
    assert labels.tolist() == model.labels_.tolist()
    assert labels.tolist() == [labels[0]] * 40 + [1 - labels[0]] * 40


def test_prediction_rejects_another_unit(model):
    with pytest.raises(InputError, match=r"requires the unit 'kg' in the column 'weight'.*'lb'"):
        model.predict(create_frame("{} lb")[:1])


def test_prediction_reports_numbers_without_a_unit(model):
    with pytest.warns(
        ColumnWarning, match="without a unit in the column 'weight' are read as 'kg'"
    ):
        labels = model.predict(create_frame().assign(weight=WEIGHTS))
    assert labels.tolist() == model.labels_.tolist()


def test_a_model_of_plain_numbers_does_not_guess_a_unit(model):
    with pytest.raises(InputError, match="requires numbers in the column 'age'"):
        model.predict(create_frame().assign(age="480 months"))


def test_a_model_that_stores_quantities_as_categories_still_matches_them():
    frame = create_frame(values=np.repeat([5, 7], 40))[["weight"]]
    model = partita.NeuralClustering(2, start="kmeans", budget=1).fit(frame.astype("category"))
    assert model.predict(frame).tolist() == model.labels_.tolist()
