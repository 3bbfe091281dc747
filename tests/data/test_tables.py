"""A real-world table file gives the same result as the clean file, or a specific error."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from support.commands import run_cli_in_process

import treec
from treec.data.parsing import parse_numeric_series
from treec.data.rows import Rows
from treec.data.table_files import open_table
from treec.options import TableOptions

FRAME = pd.DataFrame(
    {"code": ["007", "7", "NA", None, "a b"], "size": [1.5, np.nan, -2.25, 4, 1000]}
)
CLEAN_CSV = "code,size\n007,1.5\n7,\nNA,-2.25\n,4\na b,1000\n"


@pytest.fixture(scope="module")
def model():
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["code"]), remainder="passthrough"
    )
    return make_pipeline(encoder, DecisionTreeRegressor(random_state=0)).fit(FRAME, range(5))


@pytest.fixture(scope="module")
def predictor(model):
    return treec.native(model)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("7,\n", "7,NA\n\n"),
        "Export of sizes,\n,\n" + CLEAN_CSV,
        "Export of sizes\n\n" + CLEAN_CSV,
        "sep=;\n" + CLEAN_CSV.replace(",", ";"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace(",", " ,"),
        CLEAN_CSV.replace("code,size", " Code ,SIZE"),
        CLEAN_CSV.replace("1000", '"1,000.0"').replace("-", "\N{MINUS SIGN}"),
        CLEAN_CSV.replace(",", ";").replace(".", ",").replace("1000", "1.000,0"),
        CLEAN_CSV.replace(",", ";").replace(".", ",").replace("1000", "1\N{NO-BREAK SPACE}000"),
        CLEAN_CSV.replace(",", ";").replace(".", ",").replace("code;size", '"code";"size"'),
    ],
)
def test_csv_dialects_give_same_predictions(text, predictor, tmp_path):
    (tmp_path / "rows [1].csv").write_bytes(text.encode())
    assert predictor.predict(tmp_path / "rows [1].csv").tolist() == [0, 1, 2, 3, 4]


def test_strings_are_not_normalized(tmp_path):
    categories = ["a b", "\N{LATIN SMALL LETTER E WITH ACUTE}", np.nan, "c"]
    encoder = OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(encoder, DecisionTreeRegressor(random_state=0))
    model.fit(pd.DataFrame({"code": categories}), [10, 20, 30, 0])
    values = [" a b", "a\N{NO-BREAK SPACE}b", "A B", "e\N{COMBINING ACUTE ACCENT}", " NA", "a b"]
    frame, path = pd.DataFrame({"code": values}), tmp_path / "rows.csv"
    frame.to_csv(path, index=False)
    with pytest.raises(treec.TreecError, match=r"has ' a b'.* strip=True .* strip=False"):
        treec.predict(model, path)
    unstripped = treec.predict(model, path, strip=False)["prediction"]
    assert unstripped.tolist() == model.predict(frame).tolist()
    assert treec.predict(model, path, strip=True)["prediction"][0] == 10


def test_predict_reads_parquet(predictor, tmp_path):
    FRAME.to_parquet(tmp_path / "rows.parquet")
    assert predictor.predict(tmp_path / "rows.parquet").tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN_CSV.replace("-2.25", "big"),
            r"Row 2 \(line 4 of rows.csv\) has 'big' in column 'size'",
        ),
        ("code;size\n7;1,000\n", "Row 0 .* has '1,000'"),
        ("code;size\n7;1.000\n", "give decimal="),
        ("code;size\n7;1.000\n7;1,5\n", "Row 0 .* has '1.000'"),
        (CLEAN_CSV + "Total,1003.25\n", "seems to hold totals"),
        (CLEAN_CSV + "7,1,2\n", "Line 7 .* has 3 field"),
        (CLEAN_CSV + '7,"1\n7,2\n', "never closed"),
        ("7,1\n7,2\n", "Add a header"),
        ("code,size,size\n7,1,2\n", "two columns named 'size'"),
        ("code,size\n", "no rows"),
        ("", "no rows"),
        ("code,weight\n7,1\n", "no column 'size'"),
    ],
)
def test_malformed_csv_is_rejected(text, message, predictor, tmp_path):
    (tmp_path / "rows.csv").write_text(text)
    with pytest.raises(treec.TreecError, match=message):
        predictor.predict(tmp_path / "rows.csv")


def test_non_utf8_file_error_suggests_encoding(predictor, tmp_path):
    for encoding in ("cp1252", "utf-16"):
        (tmp_path / "rows.csv").write_text(CLEAN_CSV + "Zürich,1\n", encoding)
        with pytest.raises(treec.TreecError, match=r"not text in UTF-8.*encoding='cp1252'"):
            predictor.predict(tmp_path / "rows.csv")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_every_command_accepts_encoding(encoding, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"côté": ["Zürich", "Genève"] * 4, "label": ["é", "è"] * 4})
    frame.to_csv("rows.csv.gz", index=False, encoding=encoding)
    for line in [
        "train rows.csv.gz --label label -o m.joblib",
        "predict m.joblib rows.csv.gz -o out.csv",
        "explain m.joblib rows.csv.gz",
        "inspect m.joblib --data rows.csv.gz",
        "compile m.joblib -t python --example rows.csv.gz",
        "verify m.joblib -t python --data rows.csv.gz",
    ]:
        process = run_cli_in_process(*line.split(), "--encoding", encoding)
        assert process.returncode == 0, process.stderr
    assert pd.read_csv("out.csv")["prediction"].tolist() == frame["label"].tolist()


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("latin-99", "Unknown encoding"), ("hex", "Unknown encoding"), ("ascii", "not text in ascii")],
)
def test_invalid_encoding_is_rejected(encoding, message, tmp_path):
    (tmp_path / "rows.csv").write_text(CLEAN_CSV + "7,1\n" * 9000 + "Zürich,1\n", "utf-8")
    with pytest.raises(treec.TreecError, match=message):
        Rows.from_data(tmp_path / "rows.csv", TableOptions(encoding=encoding))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_all_missing_row_keeps_its_index(suffix, model, tmp_path):
    frame, path = FRAME.reindex([0, 99, 2, 4]), tmp_path / f"rows.{suffix}"
    frame["code"] = np.array(["007", None, "NA", "a b"], dtype=object)
    if suffix == "csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_excel(path, index=False)
    expected = model.predict(frame)
    np.testing.assert_array_equal(treec.predict(model, path)["prediction"], expected)
    stripped = treec.predict(model, path, strip=True)["prediction"]
    np.testing.assert_array_equal(stripped, expected[[0, 2, 3]])
    assert "5" in open_table(path).locate_row(3)
    assert "5" in open_table(path, TableOptions(strip=True)).locate_row(2)


def parse_size_column(path, **table_options):
    rows = Rows.from_data(path, TableOptions(**table_options))
    return parse_numeric_series([rows.data["size"]], rows.table)[0].tolist()


def test_decimal_and_na_options_resolve_ambiguous_values(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("code;size\n7;1.250\n7;-999\n")
    assert parse_size_column(path, decimal=",") == [1250, -999]
    np.testing.assert_array_equal(parse_size_column(path, decimal=".", na=["-999"]), [1.25, np.nan])


def test_predict_reads_excel_workbook(predictor, tmp_path):
    workbook, path = pytest.importorskip("openpyxl").Workbook(), tmp_path / "rows.xlsx"
    for line in ("Read me", "Sizes are in metres"):
        workbook.active.append([line])
    sheet = workbook.create_sheet("Sizes")
    for row in [["Sizes"], [], ["code", "size"], ["007", 1.234], [7], ["NA", -2.25], [None, "4"]]:
        sheet.append(row)
    workbook.save(path)
    assert predictor.predict(path).tolist() == [0, 1, 2, 3]
    assert parse_size_column(path, decimal=",", sheet="Sizes")[0] == 1.234
    sheet["B6"] = "#DIV/0!"
    workbook.save(path)
    with pytest.raises(treec.TreecError, match=r"row 6 of the sheet\) has '#DIV/0!'"):
        predictor.predict(path)


FIELD_VALUES = ["New York", "Smith, John", "x;y", "a|b", 'say "hi"', "two\nlines", '5" pipe', "007"]


@settings(max_examples=40)
@given(
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    name=st.sampled_from(FIELD_VALUES),
    strings=st.lists(st.sampled_from(FIELD_VALUES), min_size=3, max_size=8),
    number=st.sampled_from(["1.25", "1,25"]),
)
def test_csv_fields_round_trip(delimiter, quoting, name, strings, number, tmp_path):
    body = [[number, string, number] for string in strings]
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([["a", name, "b"], *body])
    actual = Rows.from_data(tmp_path / "rows.csv").data
    assert (list(actual), actual.to_numpy().tolist()) == (["a", name, "b"], body)
