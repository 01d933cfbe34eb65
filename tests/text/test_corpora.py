"""`embed` and `lsa` read every form of a corpus to the same result."""

import bz2
import gzip
import json
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer

from graphsvd import InputError, embed, lsa
from graphsvd.formats.corpora import text_files
from graphsvd.text import tokenization
from tests.text.reference import (
    WORDS,
    assert_identical_vectors,
    assert_ranking,
    compute_lsa_cosines,
    count_words,
    generate_topic_lines,
    join_lines,
)

LINES = generate_topic_lines(30, 6)
TEXTS = [" ".join(line) for line in LINES]
NAMES = [f"d{row:02}" for row in range(30)]
RECORDS = [{"id": name, "text": text} for name, text in zip(NAMES, TEXTS, strict=True)]
QUOTED_TEXTS = [text.replace(" ", ', "\n', 1) for text in TEXTS]
HALVES = {"top": [" ".join(line[:3]) for line in LINES], "rest": [" ".join(line[3:]) for line in LINES]}
CYRILLIC = {ord("a") + offset: ord("а") + offset for offset in range(26)}


def assert_indexes_lines(index, ids):
    assert index.ids == list(ids)
    hits = index.search("Crown, crown and ship?", 99, exact=False)
    assert_ranking(hits, ids, compute_lsa_cosines(LINES, 5, ["crown", "crown", "ship"]))


def assert_reads_lines(source, ids, **options):
    assert_indexes_lines(lsa(source, 5, **options), ids)
    assert_identical_vectors(embed(source, **options), embed(LINES))


def write_table(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    elif path.suffix in (".json", ".jsonl"):
        frame.to_json(path, orient="records", lines=path.suffix == ".jsonl")
    else:
        frame.to_csv(path, sep="," if "csv" in path.name else "\t", index=False)


@pytest.mark.parametrize(
    ("source", "ids"),
    [
        (TEXTS, range(30)),
        (LINES, range(30)),
        (np.array(TEXTS), range(30)),
        (np.array(LINES), range(30)),
        (dict(zip(NAMES, TEXTS, strict=True)), NAMES),
        (RECORDS, NAMES),
        ({name: {"text": text} for name, text in zip(NAMES, TEXTS, strict=True)}, NAMES),
        ({"id": NAMES, "text": TEXTS}, NAMES),
        (pd.Series(TEXTS, range(60, 0, -2)), range(60, 0, -2)),
        (pl.Series(TEXTS), range(30)),
        (pd.DataFrame({"mixed": [1, "a"] * 15, "story": TEXTS}, NAMES), NAMES),
        (pd.DataFrame({"story": TEXTS}, range(60, 0, -2)), range(60, 0, -2)),
        (pd.DataFrame({"tokens": LINES, "n": 1}), range(30)),
        (pl.DataFrame({"doc_id": range(5, 35), "story": TEXTS}), range(5, 35)),
        (pa.table({"story": TEXTS}), range(30)),
    ],
)
def test_documents_in_memory(source, ids):
    assert_reads_lines(source, ids)


def test_generators_and_explicit_ids():
    texts = (text.upper().replace(" ", ",\n") for text in TEXTS)
    assert_indexes_lines(lsa(texts, 5, ids=np.array(NAMES)), NAMES)
    ids = {name: row for row, name in reversed(list(enumerate(NAMES)))}
    assert_indexes_lines(lsa(map(iter, LINES), 5, dtype="float64", ids=ids), NAMES)
    assert_indexes_lines(lsa(iter(RECORDS), 5), NAMES)


def test_generator_runs_on_the_calling_thread(monkeypatch):
    monkeypatch.setattr(tokenization, "BLOCK_CHARACTERS", 50)
    with closing(sqlite3.connect(":memory:")) as database:
        texts = (database.execute("select ?", [text]).fetchone()[0] for text in TEXTS)
        assert lsa(texts, 5, threads=4).vectors.tobytes() == lsa(TEXTS, 5, threads=1).vectors.tobytes()


def test_document_counts_in_memory():
    counts, vectorizer = count_words(LINES), CountVectorizer()
    assert_indexes_lines(lsa(sp.coo_array(counts), 5, words=[word.title() for word in WORDS]), range(30))
    assert_indexes_lines(lsa(vectorizer.fit_transform(TEXTS), 5, words=vectorizer.vocabulary_), range(30))
    assert_indexes_lines(lsa(pd.DataFrame(counts, NAMES, WORDS), 5), NAMES)
    assert_indexes_lines(lsa(list(map(Counter, LINES)), 5), range(30))
    assert_indexes_lines(lsa([dict(zip(WORDS, row, strict=True)) for row in counts], 5), range(30))
    assert_indexes_lines(lsa(dict(zip(NAMES, map(Counter, LINES), strict=True)), 5), NAMES)
    pairs = Counter((name, word) for name, line in zip(NAMES, LINES, strict=True) for word in line)
    assert_indexes_lines(lsa(pairs, 5), NAMES)


def test_directory_of_text_files(tmp_path):
    names = [f"{'_b'[row // 15]}/part-{row}.txt" for row in range(30)]
    encoders = [
        str.encode,
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-32"),
        lambda text: gzip.compress(text.encode("utf-8-sig")),
    ]
    for row, (name, text) in enumerate(zip(names, TEXTS, strict=True)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encoders[row % 4](text.replace(" ", "\r\n")))
    paths = [tmp_path / name for name in names]
    assert_reads_lines(paths, [path.as_posix() for path in paths])
    assert_identical_vectors(embed(list(map(str, paths))), embed(LINES))
    with pytest.raises(InputError, match=r"pathlib\.Path"):
        lsa(list(map(str, paths)))

    (tmp_path / "logo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    (tmp_path / "package.json").write_text('{"name": "site"}')
    (tmp_path / ".hidden").write_text("king")
    with pytest.warns(UserWarning, match=r"2 file.*package\.json.*logo\.png"):
        assert_reads_lines(tmp_path, names)
    with pytest.warns(UserWarning, match=r"1 file.*logo\.png"):
        assert lsa(tmp_path, format="text").start("package.json") == '{"name": "site"}'
    with pytest.raises(InputError, match="mixes tables"):
        lsa([paths[0], tmp_path / "package.json"])


@pytest.mark.parametrize("cross_lines", [True, False])
def test_text_file_variants_give_identical_vectors(tmp_path, cross_lines):
    text, expected = join_lines(LINES).encode(), embed(LINES, cross_lines=cross_lines)
    contents = {"windows.txt": b"\xef\xbb\xbf" + text.upper().replace(b"\n", b".\r\n"), "text.bz2": bz2.compress(text)}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
        assert_identical_vectors(embed(tmp_path / name, cross_lines=cross_lines), expected)


def test_line_numbers_are_ids_and_invalid_bytes_are_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "CHUNK_CHARACTERS", 25)
    (tmp_path / "text").write_bytes("\r\n \r\n".join(TEXTS).encode() + b"\0\x92")
    with pytest.warns(UserWarning, match="1 character") as records:
        assert_reads_lines(tmp_path / "text", range(1, 60, 2))
    assert len(records) == 2


@pytest.mark.parametrize("name", ["text", "table.csv"])
@pytest.mark.parametrize(("encoding", "letters"), [("cp1251", CYRILLIC), ("latin-1", {ord("o"): "ô"})])
def test_other_encoding_raises_until_it_is_passed(tmp_path, name, encoding, letters):
    lines = [[word.translate(letters) for word in line] for line in LINES * 3]
    (tmp_path / name).write_text("text\n" * (name == "table.csv") + join_lines(lines), encoding)
    with pytest.raises(InputError, match="encoding"):
        embed(tmp_path / name)
    assert_identical_vectors(embed(tmp_path / name, encoding=encoding), embed(lines))


@pytest.mark.parametrize(
    ("name", "columns", "options", "ids"),
    [
        ("t.csv", {"id": NAMES, "text": QUOTED_TEXTS, "label": [0, 1] * 15}, {}, NAMES),
        ("t.csv", {"label": ["a", "b"] * 15, "Text": TEXTS}, {}, range(1, 31)),
        ("t.csv", {"text": TEXTS}, {}, range(1, 31)),
        ("t.csv", {"who": ["A B"] * 30, "story": TEXTS}, {}, range(1, 31)),
        ("t.csv.gz", {"code": NAMES, **HALVES}, {"columns": "top,rest", "labels": "code"}, NAMES),
        ("t.tsv", {"id": NAMES, "story": TEXTS, "year": [1999] * 30}, {}, NAMES),
        ("t.txt", {"code": NAMES, "story": TEXTS}, {"columns": "Story"}, range(1, 31)),
        ("t.parquet", {"id": NAMES, "story": QUOTED_TEXTS}, {}, NAMES),
        ("t.jsonl", {"id": range(7, 37), "story": QUOTED_TEXTS}, {}, range(7, 37)),
        ("t.xlsx", {"id": NAMES, "story": QUOTED_TEXTS}, {"key": "Sheet1"}, NAMES),
        ("t.json", {"id": NAMES, "tokens": LINES}, {}, NAMES),
    ],
)
def test_table_of_documents(tmp_path, name, columns, options, ids):
    write_table(pd.DataFrame(columns), tmp_path / name)
    assert_reads_lines(tmp_path / name, ids, **options)


@pytest.mark.parametrize("suffixes", [["jsonl"] * 3, ["csv"] * 3, ["parquet"] * 3, ["json", "csv", "parquet"]])
def test_several_tables_are_one_corpus(tmp_path, suffixes):
    paths = [tmp_path / f"part-{number}.{suffix}" for number, suffix in zip((2, 9, 10), suffixes, strict=True)]
    for start, path in zip((0, 10, 20), paths, strict=True):
        write_table(pd.DataFrame(RECORDS[start : start + 10]), path)
    (tmp_path / "_SUCCESS").touch()
    assert_reads_lines(paths, NAMES)
    assert_reads_lines(tmp_path, NAMES)
    (tmp_path / "README.md").write_text("These are the exported stories.")
    with pytest.warns(UserWarning, match=r"README\.md"):
        assert_reads_lines(tmp_path, NAMES)


@pytest.mark.parametrize("name", ["escaped.jsonl", "escaped"])
def test_json_escapes_are_decoded(tmp_path, name):
    lines = [[word.translate(CYRILLIC) for word in line] for line in LINES]
    (tmp_path / name).write_text("".join(json.dumps({"text": " ".join(line)}) + "\n" for line in lines))
    assert_identical_vectors(embed(tmp_path / name), embed(lines))


@pytest.mark.parametrize("options", [{}, {"sep": ";", "encoding": "cp1252"}, {"sep": "\t", "encoding": "utf-16"}])
@pytest.mark.parametrize("other_columns", [{}, {"n": 1}])
def test_no_row_of_prose_is_lost(tmp_path, options, other_columns):
    texts = ["#tag first", "% of it", "NA", '"quoted" start', "one\n\n# two", "a;b|c,d\te", "", "naïve " * 30_000]
    pd.DataFrame({"story": texts + TEXTS, **other_columns}).to_csv(tmp_path / "t.csv", index=False, **options)
    index = lsa(tmp_path / "t.csv", 2, encoding="cp1252" if ";" in options.values() else None)
    assert [start for start in index.starts if start] == [text[:120] for text in texts + TEXTS if text]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("text\nred, green\nblue, grey\n", {}, ["red, green", "blue, grey"]),
        ('\ufeffText\nred, green\n"blue" grey\n', {}, ["red, green", '"blue" grey']),
        ('1\t"red green\n0\tblue "grey" sky\n', {}, ['"red green', 'blue "grey" sky']),
        ("My export\n\nn,review text\r\n1,red green\r\n\r\n2,blue grey\r\n", {}, ["red green", "blue grey"]),
        ("My export,,\nid,text,year\nd0,red green,2000\nd1,blue grey,2001\n", {}, ["red green", "blue grey"]),
        ("a,b c\nd,red green\n", {"header": True}, ["red green"]),
        ("text\nred green\n", {"header": False}, ["text", "red green"]),
    ],
)
def test_typed_table(tmp_path, content, options, expected):
    (tmp_path / "t.csv").write_bytes(content.encode())
    index = lsa(tmp_path / "t.csv", **options)
    assert list(map(index.start, index.ids)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n1,red green\n2,blue, grey\n", "line 3"),
        ('id,text\n1,"red green\n2,blue grey\n', "quot"),
        ("", "empty"),
    ],
)
def test_malformed_table_raises(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content.encode())
    with pytest.raises(InputError, match=message):
        lsa(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '```json\n{"text": "red green"}\n```\n', "not valid JSON"),
        ("t.csv", "id,text,year\nd0,,2000\nd1,,2001\n", "no words"),
        ("t.csv", "id,year\nd0,2000\nd1,2001\n", "no column of text"),
    ],
)
def test_file_without_readable_text_raises(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        lsa(tmp_path / name)


def test_files_of_document_counts(tmp_path):
    counts = sp.coo_array(count_words(LINES))
    scipy.io.mmwrite(tmp_path / "counts.mtx", counts)
    assert_indexes_lines(lsa(tmp_path / "counts.mtx", 5, words=WORDS), range(30))
    entries = pd.DataFrame({"doc": np.take(NAMES, counts.row), "word": np.take(WORDS, counts.col), "n": counts.data})
    for name in "counts.csv", "counts.parquet", "counts.jsonl":
        write_table(entries.rename(columns={"n": "count"}), tmp_path / name)
        assert_indexes_lines(lsa(tmp_path / name, 5), NAMES)

    titles = ["The " + name for name in NAMES]
    entries.assign(doc="The " + entries.doc).to_csv(tmp_path / "titled.csv", index=False)
    pd.DataFrame(counts.toarray(), titles, WORDS).to_csv(tmp_path / "wide.csv")
    for name, options in ("titled.csv", {"columns": "doc,word,n"}), ("wide.csv", {"counts": True}):
        with pytest.raises(InputError, match=r"two ways.*counts=True"):
            lsa(tmp_path / name)
        assert_indexes_lines(lsa(tmp_path / name, 5, **options), titles)

    np.savetxt(tmp_path / "numbered", np.c_[counts.row + 1, counts.col + 1, counts.data], "%d")
    with pytest.raises(InputError, match="offset=1"):
        lsa(tmp_path / "numbered", words=WORDS)
    assert_indexes_lines(lsa(tmp_path / "numbered", 5, words=WORDS, offset=1), range(30))


def test_reported_files(shared_data):
    directory = shared_data / "reported"
    assert lsa(directory / "titled_documents.csv").ids == ["d0", "d1", "d2"]
    assert set(embed(directory / "escaped.jsonl", min_count=1)) == {"кот", "спит", "ест"}
    result = embed(directory / "counts_first.txt")
    assert result.statistics is None
    assert_identical_vectors(result, embed(directory / "counts_first.txt", columns="2,3,1"))


@pytest.mark.parametrize("function", [embed, lsa])
@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("the cat sat " * 500, {}, "texts in a list"),
        (None, {}, "NoneType"),
        (object(), {}, "not object"),
        (set(TEXTS), {}, "must have an order"),
        ([set(line) for line in LINES], {}, "not set"),
        ({"king": 0, "queen": 1}, {}, "words="),
        ([{"text": "a b"}, "c d"], {}, "index 1 must be a dict"),
        (["a b", ["b"]], {}, "index 1 must be a text"),
        ([["a"], "b"], {}, "index 1 must be a list"),
        ([b"a"], {}, "bytes"),
        ([[1, 2]], {}, "must be a str"),
        ([[["a"]]], {}, "must be a str"),
        (TEXTS, {"columns": "text"}, "does not apply"),
        (TEXTS, {"format": "csv"}, "does not apply"),
        (np.eye(3), {"counts": False}, "holds counts"),
        (pd.DataFrame(HALVES), {}, "columns='top,rest'"),
        (pd.DataFrame(HALVES), {"columns": "body"}, "'body'"),
    ],
)
def test_invalid_corpus_raises(function, source, options, message):
    with pytest.raises(InputError, match=message):
        function(source, **options)
