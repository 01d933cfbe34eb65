"""`read_table`, JSON records, and the listing and decoding that they share with corpora."""

import csv
import gzip
import json

import pandas as pd
import pytest

from graphsvd.errors import InputError
from graphsvd.formats import files
from graphsvd.formats.reading import read
from graphsvd.formats.tables import read_table

TEXTS = [
    "#tag first",
    "% of it",
    "NA",
    '"quoted" start',
    "one\n\n# two",
    "a;b|c,d\te",
    "кот спит",
    "long " * 60_000 + "end",
]
RECORDS = [{"id": f"d{index}", "text": text} for index, text in enumerate(TEXTS)]


@pytest.mark.parametrize(
    "save",
    [
        lambda frame, path: frame.to_csv(path, index=False),
        lambda frame, path: frame.to_csv(path, index=False, sep=";", encoding="utf-32"),
        lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
        lambda frame, path: path.write_text("My export,\n,\n" + frame.to_csv(index=False), "utf-8-sig"),
        lambda frame, path: frame.to_json(path, orient="records", lines=True, compression="gzip"),
        lambda frame, path: frame.to_json(path, orient="records", indent=2),
        lambda frame, path: frame.to_parquet(path),
    ],
    ids=["csv", "utf-32", "tsv", "title", "jsonl", "json", "parquet"],
)
def test_documents_are_intact_in_a_file_a_directory_and_a_list(tmp_path, save):
    frame, limit = pd.DataFrame(RECORDS), csv.field_size_limit()
    paths = [tmp_path / "part-2", tmp_path / "part-10"]
    save(frame[:5], paths[0])
    save(frame[5:].reset_index(drop=True), paths[1])
    assert read_table(paths[0], prose=True).table.to_pylist() == RECORDS[:5]
    for source in tmp_path, paths:
        records = read_table(source, prose=True)
        assert (records.table.to_pylist(), records.has_header, records.find_column("Text")) == (RECORDS, True, 1)
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("content", "options", "names", "expected"),
    [
        ("text\nred, green\nblue, grey\n", {}, ["text"], ["red, green", "blue, grey"]),
        ('Text\nred, green\n"blue" grey\n', {}, ["Text"], ["red, green", '"blue" grey']),
        ('story\nthe red and the green ones\n""\nall of the blue and grey ones\n', {}, ["story"],
         ["the red and the green ones", "", "all of the blue and grey ones"]),
        ('1\t"red green\n0\tblue "grey" sky\n', {}, ["", ""], ['"red green', 'blue "grey" sky']),
        ("My export\n\nn,review text\r\n1,red green\r\n\r\n2,sky\r\n", {}, ["n", "review text"], ["red green", "sky"]),
        ("Export,,\nid,year,story\nd0,2000,red\nd1,2001,blue\n", {}, ["id", "year", "story"], ["red", "blue"]),
        ('id,text\n1,"he said, ""no"""\nid,text\n2,blue\n', {}, ["id", "text"], ['he said, "no"', "blue"]),
        ("Export,\na,b c\nd,red green\n", {"header": True}, ["a", "b c"], ["red green"]),
        ("a,b c\nd,red green\n", {"mentioned": ["b c"]}, ["a", "b c"], ["red green"]),
        ("text\nred green\n", {"header": False}, [""], ["text", "red green"]),
        ("id,text\n1,naïve\n".encode("cp1252"), {"encoding": "cp1252"}, ["id", "text"], ["naïve"]),
    ],
)  # fmt: skip
def test_prose_header_and_cells(saved, content, options, names, expected):
    records = read_table(saved(content), prose=True, **options)
    assert (records.names, records.table.columns[-1].to_pylist()) == (names, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n1,red green\n2,blue, grey\n", "line 3: 3 cell"),
        ('id,text\n1,"red green\n2,blue grey\n', "line 2: a quote is not closed"),
        ("", "is empty"),
        ('```json\n{"text": "a"}\n```\n', "line 1: the text is not valid JSON"),
        ('{"text": "a"}\n\n{"text": "b"\n', "line 3: the text is not valid JSON"),
        ('{"text": "a"}\n[1]\n', "line 2: the line is not a JSON object"),
        ('{"text": {"0": "a", "1": "b"}}', "orient='records'"),
        ("".join(f'{{"key{index}": 1}}\n' for index in range(3000)), "3,000 different keys"),
    ],
    ids=lambda value: value[:30],
)
def test_malformed_records_are_rejected(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content), prose=True)


def test_sample_only_reads_the_first_rows(saved):
    path = saved("id,text\n" + '1,"red\ngreen blue"\n' * 50_000)
    table = read_table(path, prose=True, sample_only=True).table
    assert 100 < len(table) < 50_000
    assert set(table["text"].to_pylist()) == {"red\ngreen blue"}


def test_a_worksheet_is_a_table_of_records(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        pd.DataFrame({"note": ["none"]}).to_excel(writer, sheet_name="About")
        pd.DataFrame(RECORDS[:3]).to_excel(writer, sheet_name="Texts", index=False)
    records = read_table(tmp_path / "book.xlsx", key="Texts", prose=True)
    assert (records.table.to_pylist(), records.description) == (RECORDS[:3], "a worksheet, with a header")


def test_json_keeps_token_lists_dates_and_mixed_ids(saved, monkeypatch):
    monkeypatch.setattr("graphsvd.formats.tables.json_records.BATCH_RECORDS", 2)
    records = [
        {"id": 1, "day": "2024-01-01", "tokens": []},
        {"id": 2, "day": "2024-01-02", "tokens": []},
        {"id": "x", "day": "2024-01-03", "tokens": ["a", "b"], "late": "\ud83d"},
    ]
    for source in records, saved("\n".join(map(json.dumps, records))):
        assert read_table(source).table.to_pydict() == {
            "id": ["1", "2", "x"],
            "day": ["2024-01-01", "2024-01-02", "2024-01-03"],
            "tokens": [[], [], ["a", "b"]],
            "late": [None, None, "?"],
        }


def test_json_records_are_a_matrix_too(saved):
    records = [{"reviewerID": user, "asin": item, "overall": 4.5, "vote": [1]} for user, item in ("ua", "ub", "vb")]
    for content in json.dumps(records), gzip.compress("\n".join(map(json.dumps, records)).encode()):
        data = read(saved(content, "reviews"))
        assert (data.row_ids.tolist(), data.matrix.toarray().tolist()) == (["u", "v"], [[4.5, 4.5], [0, 4.5]])


def test_delimited_records_are_strings_with_their_index(saved):
    records = read_table(saved("Title\n,user,rating\n0,007,1\n1,'=b,2\n"))
    assert (records.names, records.index_columns) == (["", "user", "rating"], [0])
    assert records.table["user"].to_pylist() == ["007", "=b"]


def test_directory_listing_is_in_natural_order_and_follows_links(tmp_path):
    root = tmp_path / "root"
    for name in "root/part-10", "root/part-2", "root/.hidden", "root/_posts/a", "outside/b":
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()
    (root / "link").symlink_to(tmp_path / "outside")
    (root / "cycle").symlink_to(root)
    expected = [root / name for name in ("link/b", "part-2", "part-10")]
    assert files.list_data_files(root) == expected
    assert files.list_data_files(root, include_underscored=True) == [root / "_posts/a", *expected]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_open_text_decodes_unicode_encodings(saved, encoding):
    with files.open_text(saved(gzip.compress("naïve\r\nкот".encode(encoding)))) as stream:
        assert stream.read() == "naïve\nкот"
