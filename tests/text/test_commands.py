import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import graphsvd
from tests.text.reference import (
    TOPICS,
    WORDS,
    assert_ranking,
    compute_lsa_cosines,
    compute_ppmi,
    count_pairs,
    generate_topic_lines,
    join_lines,
    normalize_rows,
)

LINES = generate_topic_lines(100)


@pytest.fixture
def run_cli(run_command, tmp_path, monkeypatch):
    """Run a command line in a directory with a corpus, check its exit status, and return its error or its output."""
    monkeypatch.chdir(tmp_path)
    Path("text").write_bytes(join_lines(LINES).encode() + b"\x92")
    Path("pairs").write_text("king queen 9\nking ship 1\nking moon 2\n")

    def run_and_check(command, expected_status=0):
        status, stdout, stderr = run_command(*command.split())
        assert (status, len(stderr.splitlines())) == (expected_status, bool(expected_status)), stderr
        return stderr or stdout

    return run_and_check


def test_embed_then_similar(run_cli):
    output = run_cli("embed text -o v.txt --eval pairs")
    for part in "1,200 words", "Skipped 1 character", "15 vectors of 15 dimensions (all", "1.000", "2 of 3":
        assert part in output
    neighbours = json.loads(run_cli("similar v.txt King -n 4 --json"))["similar"]["King"]
    assert {word for word, _ in neighbours} == set(TOPICS[0][1:])
    assert run_cli("similar v.txt king -n 1").split()[-2:] == [neighbours[0][0], f"{neighbours[0][1]:.3f}"]


def test_similar_adds_and_subtracts(run_cli):
    run_cli("embed text -o v.bin")
    vectors = graphsvd.load("v.bin")
    units = dict(zip(vectors, normalize_rows(vectors.vectors), strict=True))
    query = normalize_rows(units.pop("king") + units.pop("ship") - units.pop("queen"))
    for words in "king ship --minus queen", "king --minus queen --plus ship":
        neighbours = json.loads(run_cli(f"similar v.bin {words} -n 99 --json"))["similar"]["king + ship - queen"]
        assert_ranking(neighbours, units, [unit @ query for unit in units.values()])
    assert "'moon' is not among" in run_cli("similar v.bin king --minus moon", 2)


def test_similar_answers_known_words_beside_unknown_ones(run_cli, run_command):
    run_cli("embed text -o v.txt")
    status, stdout, stderr = run_command("similar", "v.txt", "moon", "king", "sun", "ship")
    assert status == 2
    assert all(part in stdout for part in ("near king", "near ship"))
    assert all(part in stderr for part in ("'moon'", "'sun'"))


def test_phrases_and_evaluate(run_cli):
    Path("text").write_text(join_lines(LINES).replace("harbour", "New York"))
    Path("analogies").write_text(": sea\nking queen ship sail\n: gram1\nking queen sun moon\n")
    output = run_cli("embed text --phrases -o v.txt --eval analogies --eval pairs")
    assert f"Joined {sum(line.count('harbour') for line in LINES)} pairs" in output
    assert {word for word, _ in graphsvd.load("v.txt").similar("New York", 4)} == set(TOPICS[2]) - {"harbour"}
    scores = run_cli("evaluate v.txt analogies pairs")
    assert scores in output
    assert all(part in scores for part in ("1 of 2", "2 of 3", "semantic", "syntactic"))
    expected = {"spearman": pytest.approx(1), "covered": 2, "pairs": 3}
    assert json.loads(run_cli("evaluate v.txt pairs --json"))["scores"] == {"pairs": expected}


def test_options_determine_matrix_and_vectors(run_cli):
    Path("stop").write_text("King\n")
    options = "-k 3 --window 2 --taper flat --subsample 0 --stop-at-lines --smoothing 1 --shift 2 --stop-words stop"
    options += " --power 0 --no-context --subwords 0 --keep-first"
    summary = json.loads(run_cli(f"embed text -o v --binary --save-matrix m.npz --json {options}"))
    loaded, words = graphsvd.load("v"), Path("m.npz.vocab.txt").read_text().split()
    expected = compute_ppmi(count_pairs(LINES, words, [1, 1]), 1, 2)
    assert loaded.words == words
    assert set(words) == set(WORDS) - {"king"}
    np.testing.assert_allclose(sp.load_npz("m.npz").toarray(), expected, rtol=1e-6)
    np.testing.assert_allclose(summary["singular_values"], np.linalg.svdvals(expected)[:3], rtol=1e-5)
    np.testing.assert_allclose(loaded.vectors.T @ loaded.vectors, np.eye(3), atol=1e-5)


def test_saved_matrices_reproduce_vector_file(run_cli):
    run_cli("embed text -k 5 -o expected.txt --save-counts c.npz --save-matrix m.npz")
    for source in "c.npz", "m.npz", "m.npz --weight none --words m.npz.vocab.txt":
        run_cli(f"embed {source} -k 5 -o actual.txt")
        assert Path("actual.txt").read_text() == Path("expected.txt").read_text()
    Path("m.npz.meta.json").unlink()
    assert "--weight none" in run_cli("embed m.npz -o actual.txt", 2)


def test_counts_from_glove_or_with_word_list(run_cli):
    counts = count_pairs(LINES, WORDS, [1] * 5)
    sp.save_npz("counts.npz", sp.csr_array(counts))
    np.array([(i + 1, j + 1, counts[i, j]) for i, j in np.argwhere(counts)], "<i4,<i4,<f8").tofile("cooccurrence.bin")
    Path("vocab.txt").write_text("".join(f"{word} 9\n" for word in WORDS))
    for source in "counts.npz --words vocab.txt", "cooccurrence.bin":
        run_cli(f"embed {source} --save-matrix m.npz -o v.txt")
        assert graphsvd.load("v.txt").words == Path("m.npz.vocab.txt").read_text().split() == WORDS
        np.testing.assert_allclose(sp.load_npz("m.npz").toarray(), compute_ppmi(counts), rtol=1e-6)
        assert "input" in run_cli(f"embed {source} -o vocab.txt", 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "give -o"),
        ("-o text", "input"),
        ("-o pairs --eval pairs", "input"),
        ("-o pairs --stop-words pairs", "input"),
        ("--save-counts m.npz --save-matrix m.npz", "m.npz"),
        ("-o no/v", "does not exist"),
        ("-o v --save-matrix m.doc", "suffix"),
        ("-o v --eval absent", "absent"),
        ("-o v --eval text", "text, line 101"),
        ("-o v absent", "no such file"),
        ("-o v --min-count 999", "too small"),
    ],
)
def test_failed_embed_writes_nothing(run_cli, options, message):
    assert message in run_cli(f"embed text {options}", 2)
    assert sorted(path.name for path in Path().iterdir()) == ["pairs", "text"]


def test_lsa_then_search(run_cli):
    lines, names = LINES[:30], [f"d{row:02}" for row in range(30)]
    Path("docs").mkdir()
    for name, line in zip(names, lines, strict=True):
        Path("docs", name).write_text(" ".join(line))
    Path("docs/picture").write_bytes(bytes(9))
    output = run_cli("lsa docs -k 5 -o index.npz")
    assert all(part in output for part in ("30 documents and 15 words in 5", "'picture'"))
    assert any(set(line.split()[1:]) == set(TOPICS[0]) for line in output.splitlines())

    def search_index(arguments):
        results = json.loads(run_cli(f"search index.npz {arguments} -n 99 --json"))["results"]
        return [(result["id"], result["score"]) for result in results]

    expected = compute_lsa_cosines(lines, 5, ["crown", "crown", "ship"])
    assert_ranking(search_index("Crown, crown and ship? --no-exact --no-feedback"), names, expected)
    assert_ranking(search_index("--like d00"), names[1:], compute_lsa_cosines(lines, 5, lines[0])[1:])
    best_id, best_score = graphsvd.load("index.npz").search("crown")[0]
    output_lines = run_cli("search index.npz crown and -n 1").splitlines()
    assert output_lines[0].endswith(": and")
    assert output_lines[-1].split()[:3] == [f"{best_score:.3f}", best_id, lines[names.index(best_id)][0]]

    graphsvd.svd(np.eye(2), 1).save("result.npz")
    for command, message in [
        ("search index.npz moon", "no word"),
        ("search index.npz", "--like"),
        ("search index.npz --like d99", "no document"),
        ("search result.npz king", "not an index"),
        ("lsa docs -o docs/d00", "input"),
        ("lsa docs/picture", "no words"),
        ("lsa docs --language klingon", "english"),
    ]:
        assert message in run_cli(command, 2)


def test_uci_bag_of_words_uses_its_vocabulary(run_cli):
    Path("docword.pets.txt").write_text("2\n3\n3\n1 1 2\n1 2 1\n2 3 4\n")
    Path("vocab.pets.txt").write_text("dog\nbone\ncat\n")
    assert "input" in run_cli("lsa docword.pets.txt -o vocab.pets.txt", 2)
    run_cli("lsa docword.pets.txt -o index.npz")
    assert graphsvd.load("index.npz").search("cat", 1) == [(1, pytest.approx(1))]


def test_control_characters_are_escaped_in_output(run_cli):
    rows = [{"id": "a\x1b[2J", "text": "wipe\x1b[2J screen\x07"}, {"id": "b", "text": "other \x9b words"}]
    Path("t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    outputs = [
        run_cli("lsa t.jsonl --split spaces -o i"),
        run_cli("search i other \x1bc"),
        run_cli("search i screen", 2),
    ]
    assert "".join(outputs).replace("\n", "").isprintable()
    for expected, output in zip(["wipe\\x1b", "a\\x1b[2J", "screen\\x07"], outputs, strict=True):
        assert expected in output


def test_importing_text_options_loads_no_numpy():
    code = "import sys, graphsvd.text, graphsvd.cli.embed, graphsvd.cli.evaluate; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
