import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import graphsvd
from graphsvd import InputError
from graphsvd.formats import word2vec

WORDS = ["king", "café", "语言", "#tag", "1913", "don't"]
VECTORS = np.random.default_rng(0).standard_normal((6, 20), np.float32)


def encode_binary(words, vectors, terminator=b"\n"):
    records = (word.encode() + b" " + row.tobytes() + terminator for word, row in zip(words, vectors, strict=True))
    return b"%d %d\n" % vectors.shape + b"".join(records)


@settings(max_examples=40)
@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=st.floats(-1e7, 1e7, width=32)))
def test_written_files_follow_the_format_and_read_back(tmp_path, vectors):
    words, binary_path, text_path = WORDS[: len(vectors)], tmp_path / "v.bin.gz", tmp_path / "v.txt"
    word2vec.write_vectors(binary_path, words, vectors)
    assert gzip.decompress(binary_path.read_bytes()) == encode_binary(words, vectors)
    assert word2vec.read_vectors(binary_path)[1].tobytes() == vectors.tobytes()

    word2vec.write_vectors(text_path, words, vectors)
    header, *records = (line.split(" ") for line in text_path.read_text("utf-8").splitlines())
    assert tuple(map(int, header)) == vectors.shape
    parsed = [fields[0] for fields in records], np.array([fields[1:] for fields in records], np.float32)
    tolerances = 1.2e-7 * np.abs(vectors).max(axis=1, keepdims=True) + 1e-30
    for actual_words, actual_vectors in parsed, word2vec.read_vectors(text_path):
        assert actual_words == words
        assert (np.abs(actual_vectors - vectors) <= tolerances).all()


@pytest.mark.parametrize("name", ["vectors.txt", "vectors.bin", "vectors.vec.gz"])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("words", [WORDS, list("531246")])
def test_vectors_are_detected_as_a_dense_matrix(tmp_path, name, binary, words):
    word2vec.write_vectors(tmp_path / name, words, VECTORS, binary)
    data = graphsvd.read(tmp_path / name)
    assert data.row_ids.tolist() == words
    np.testing.assert_allclose(data.stored, VECTORS, atol=1e-6)


@given(
    st.lists(st.sampled_from([b"1\n", b"1 ", b"2.", b"e1", b" \n", b"\x1f\x8b", b"\r\n"]), min_size=1, max_size=9),
    st.sampled_from([1, 2, 5]),
    st.sampled_from(["v.bin", "vectors"]),
    st.sampled_from([b"\n", b""]),
)
def test_binary_floats_whose_bytes_look_like_text(saved, fragments, dimension, name, terminator):
    prefix = b"".join(fragments)[: 4 * dimension]
    vectors = np.frombuffer(prefix + VECTORS[:, :dimension].tobytes()[len(prefix) :], "<f4").reshape(6, -1)
    words, actual = word2vec.read_vectors(saved(encode_binary(WORDS, vectors, terminator), name))
    assert (words, actual.tobytes()) == (WORDS, vectors.tobytes())


@pytest.mark.parametrize("header", ["", "3 2\n", "\n3 2\n"])
@pytest.mark.parametrize("words", [["cat", ". . .", "dog"], ["at name@domain.com", "1913", "a\u00a0b"]])
def test_words_with_spaces_as_in_glove(saved, header, words):
    text = header + "".join(f"{word} 0.{row} 0.5 \r\n" for row, word in enumerate(words))
    actual_words, vectors = word2vec.read_vectors(saved(text, "v"))
    assert actual_words == words
    np.testing.assert_allclose(vectors, [[0, 0.5], [0.1, 0.5], [0.2, 0.5]])


@pytest.mark.parametrize("blank_word", ["", " "])
@pytest.mark.parametrize("blank_index", [0, 3, 5])
@pytest.mark.parametrize("binary", [False, True])
def test_blank_word_is_left_out_and_reported(saved, blank_word, blank_index, binary):
    words = [blank_word if index == blank_index else word for index, word in enumerate(WORDS)]
    text = "6 20\n" + "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, VECTORS, strict=True))
    path = saved(encode_binary(words, VECTORS) if binary else text, "vectors")
    with pytest.warns(UserWarning, match="left out 1 vector"):
        loaded = graphsvd.load(path)
    assert loaded.words == WORDS[:blank_index] + WORDS[blank_index + 1 :]
    np.testing.assert_array_equal(loaded.vectors, np.delete(VECTORS, blank_index, axis=0))
    assert "leaving out 1 vector" in graphsvd.read(path).description


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a file of word vectors"),
        (b"3 2\na 1 2\nb 3 4\n", "states 3"),
        (b"2 2\na 1 2\nb 3\n", "line 3"),
        (b"2 2\na 1 2\n7 3\n", "line 3"),
        (b"2 2\na 1 2\nb\n", "line 3"),
        (b"2 2\na 1 2\nb 3 4 5\n", "line 3"),
        (b"a 1 2\nb nan 3 4\n", "line 2"),
        (b"2 2\na 0.1 x.2\nb 0.3 0.4\n", "line 2"),
        (b"1 2\na 1 1e300\n", "not finite"),
        (b"2 2\na " + bytes(8) + b"\nb " + bytes(7), "states 2"),
        (b"In the beginning\n", "line 1"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", "fastText model"),
    ],
)
def test_invalid_files_are_rejected(saved, content, message):
    with pytest.raises(InputError, match=message):
        word2vec.read_vectors(saved(content, "v"))


def test_one_dimensional_vectors_are_detected(saved):
    assert graphsvd.read(saved("2 1\na 0.5\nb -2.0 \n", "v")).stored.tolist() == [[0.5], [-2]]


def test_word_with_whitespace_is_not_written(tmp_path):
    with pytest.raises(InputError, match="new york"):
        word2vec.write_vectors(tmp_path / "v", ["new york"], VECTORS[:1])
    assert not list(tmp_path.iterdir())


def test_reported_files(shared_data):
    path = shared_data / "reported" / "vectors.vec"
    vectors = np.loadtxt(path, skiprows=1, usecols=range(1, 6))
    result = graphsvd.pca(path, 2)
    assert result.row_ids.tolist() == [f"w{index}" for index in range(12)]
    np.testing.assert_allclose(result.s, np.linalg.svd(vectors - vectors.mean(axis=0), compute_uv=False)[:2])
    with pytest.warns(UserWarning, match="blank"):
        assert graphsvd.load(shared_data / "reported" / "blank_word.vec").words == ["w0", "w1", "w2", "w4"]
