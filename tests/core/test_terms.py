import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from partita_core.terms import count_terms, split_terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The printer doesn't PRINT, a B52!", ["printer", "print", "b52"]),
        ("C++ or C# in item#3", ["c++", "c#", "item"]),
        ("Cafe\u0301 Größe ＵＳＢ", ["café", "größe", "usb"]),
        ("Доставка задержана", ["доставка", "задержана"]),
        ("हिन्दी किताब", ["हिन्दी", "किताब"]),
        ("新iPhone发布会。", ["iphone", "新", "发布", "布会"]),
        ("ラーメン", ["ラー", "ーメ", "メン"]),
        ("배송 지연", ["배송", "지연"]),
        (" ?! ", []),
    ],
)
def test_terms_of_each_script(text, expected):
    assert split_terms(text) == expected


def test_counts_equal_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{j}" for j in rng.zipf(1.5, 8)) for _ in range(200)]
    reference = CountVectorizer(min_df=5)
    expected = reference.fit_transform(texts).toarray()
    counts, terms = count_terms(texts)
    assert terms == list(reference.get_feature_names_out())
    np.testing.assert_array_equal(counts.toarray(), expected)


def test_a_given_vocabulary_fixes_the_columns():
    counts, terms = count_terms(["pear plum pear", None, np.nan, ""], ["pear", "apple"])
    assert terms == ["pear", "apple"]
    assert counts.toarray().tolist() == [[2, 0], [0, 0], [0, 0], [0, 0]]


def test_repetition_within_a_text_does_not_make_a_term_frequent():
    counts, terms = count_terms(["secret " * 9] * 4 + [""])
    assert (counts.shape, terms) == ((5, 0), [])
