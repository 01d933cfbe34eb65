"""Workbooks and GEO files, whose tables go through the reader of text tables."""

import gc
import gzip
import sys
import tempfile
from datetime import datetime

import numpy as np
import openpyxl
import pytest

from graphsvd import InputError, read

SAMPLES = [["sample", "height", "weight", "group"], ["s2", 1.234, 60, "a, b"], ["s1", 1 / 3, 7e-20, "c"]]


@pytest.fixture
def write_workbook(tmp_path):
    def write_worksheets(**rows_by_name):
        workbook = openpyxl.Workbook()  # Its default worksheet stays empty.
        for name, rows in rows_by_name.items():
            worksheet = workbook.create_sheet(name)
            for row in rows:
                worksheet.append(row)
        workbook.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write_worksheets


@pytest.mark.parametrize(
    "rows", [SAMPLES, [["Study of 2024"], [], *SAMPLES, []], [[], [], *([None, *row] for row in SAMPLES)]]
)
def test_dense_worksheet_with_a_title_or_margins(write_workbook, rows):
    data = read(write_workbook(Data=rows))
    np.testing.assert_allclose(data.stored, [[1.234, 60], [1 / 3, 7e-20]], rtol=1e-15)
    assert (data.row_ids.tolist(), data.column_ids.tolist()) == (["s2", "s1"], ["height", "weight"])
    assert data.text_column("group").tolist() == ["a, b", "c"]
    assert data.description.startswith("workbook, worksheet 'Data', with a header")


def test_worksheet_of_entries_keeps_ids_and_dates(write_workbook):
    rows = [
        ["user", "item", "rating", "date"],
        [7, "007", 4, datetime(1970, 1, 2, 0, 1)],
        [10**12, "x", 0, "1970-01-03"],
    ]
    data = read(write_workbook(Ratings=rows), times=True)
    assert (data.row_ids.tolist(), data.column_ids.tolist()) == (["7", "1000000000000"], ["007", "x"])
    assert (data.matrix.data.tolist(), data.times.tolist()) == ([4, 0], [86460, 172800])


def test_several_worksheets_need_a_key(write_workbook, run_command):
    path = write_workbook(First=SAMPLES, Second=SAMPLES[:2])
    assert "--key First; for 'Second' use --key Second" in run_command("info", path)[2]
    assert read(path, key="Second").stored.shape == (1, 2)
    with pytest.raises(InputError, match="worksheet 'Sheet' is empty"):
        read(path, key="Sheet")


@pytest.mark.parametrize("cell", [None, "#DIV/0!"])
def test_errors_name_the_worksheet_and_row(write_workbook, run_command, cell):
    path = write_workbook(Data=[[], *SAMPLES, ["s3", cell, 2, "c"]])
    assert f"{path}, worksheet 'Data', line 5" in run_command("info", path)[2]
    assert read(path, missing="drop").row_ids.tolist() == ["s2", "s1"]


def test_temporary_file_is_deleted_with_the_data(write_workbook, tmp_path, monkeypatch):
    path = write_workbook(Data=SAMPLES)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    data = read(path)
    assert len(list(tmp_path.iterdir())) == 2
    del data
    gc.collect()
    assert list(tmp_path.iterdir()) == [path]


def test_missing_library_names_the_extra(write_workbook, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"\[excel\]"):
        read(write_workbook(Data=SAMPLES))


SERIES = (
    '!Series_title\t"A study"\n\n!Sample_channel_count\t"1"\t"1"\n!series_matrix_table_begin\n'
    '"ID_REF"\t"GSM2"\t"GSM1"\n7892502\t1.5\t2\n7892501\t3\t4.25\n!series_matrix_table_end\n'
)
DATA_SET = (
    "^DATABASE = Geo\n^DATASET = GDS1\n#GSM2 = a sample\n!dataset_table_begin\nID_REF\tIDENTIFIER\tGSM2\tGSM1\tGI\n"
    "7892502\tA\t1.5\t2\t123\n7892501\tA\t3\t4.25\t456\n!dataset_table_end\n"
)


@pytest.mark.parametrize(
    "text", [SERIES, SERIES.replace("\n", "\r\n"), "!Series_summary\tx\n" * 5000 + SERIES, DATA_SET], ids=len
)
def test_geo_table_has_probes_as_rows_and_samples_as_columns(saved, small_blocks, text):
    data = read(saved(gzip.compress(text.encode()), "series.txt.gz"))
    assert data.stored.tolist() == [[1.5, 2], [3, 4.25]]
    assert (data.row_ids.tolist(), data.column_ids.tolist()) == (["7892502", "7892501"], ["GSM2", "GSM1"])


def test_geo_file_with_several_tables_needs_a_key(saved):
    path = saved(DATA_SET + DATA_SET.replace("GDS1", "GDS2").replace("1.5", "9"))
    with pytest.raises(InputError, match=r"key='GDS1'.*key='GDS2'"):
        read(path)
    assert read(path, key="GDS2").stored[0, 0] == 9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SERIES.replace("!series_matrix_table_end\n", ""), "truncated"),
        (SERIES.replace("4.25", "null"), r"series.txt, line 7.*missing="),
        (SERIES.replace("7892502\t1.5\t2\n7892501\t3\t4.25\n", ""), "series.txt has a header but no rows"),
        ("!Series_title\tx\n", "has no GEO table"),
    ],
)
def test_invalid_geo_files_are_rejected(saved, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text, "series.txt"))


def test_reported_series_matrix(shared_data):
    path = shared_data / "reported" / "geo_series.txt"
    expected = np.loadtxt(path, skiprows=6, comments="!", usecols=(1, 2, 3))
    np.testing.assert_array_equal(read(path).stored, expected)
