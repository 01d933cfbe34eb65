"""Benchmark matrices by name. A synthetic workload takes a size, as in `web:100M` or `dense:200000x384`."""

import gzip
import math
import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.bench import graphs
from graphsvd.errors import InputError
from graphsvd.weighting import Weighting

DEFAULT_DICTIONARY_PATH = "/usr/share/dictd/gcide.dict.dz"
MIN_WORD_COUNT = 5
WINDOW_SIZE = 5
DEFAULT_NNZ, MIN_NNZ = 16_000_000, 10_000
BYTES_PER_ENTRY = 70  # The peak memory of generating a sparse matrix.
ENTRIES_PER_ROW = 10  # For a uniform matrix whose name gives no entry count.
TASTE_COUNT, TASTES_PER_USER = 200, 3
RATINGS_BLOCK_NNZ = DEFAULT_NNZ  # Larger rating matrices are generated in parallel, in row blocks of this size.
RMAT_CUMULATIVE_PROBABILITIES = (0.57, 0.76, 0.95)  # Graph500's parameters for the four quadrants.
SIZE_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


def _assemble_csr(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], values: np.ndarray | None = None
) -> Any:
    """Return a CSR array in which the `values` of duplicate coordinates are summed. They default to 1."""
    values = np.ones(len(rows)) if values is None else values
    return sp.csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape=shape)


def _find_dictionary() -> Path:
    path = Path(os.environ.get("GRAPHSVD_GCIDE", DEFAULT_DICTIONARY_PATH))
    if not path.exists():
        raise InputError(f"this workload reads {path}: install Debian's dict-gcide, or set GRAPHSVD_GCIDE to a copy")
    return path


@cache
def _encode_dictionary() -> tuple[np.ndarray, np.ndarray]:
    """Return the word index and the document index of each token of a frequent word. A document is a GCIDE entry."""
    with gzip.open(_find_dictionary(), "rt", encoding="latin-1") as file:
        documents = [re.findall("[a-z]{2,}", entry) for entry in re.split(r"\n(?=\S)", file.read().lower())]
    tokens = [word for document in documents for word in document]
    frequent_words = [word for word, count in Counter(tokens).items() if count >= MIN_WORD_COUNT]
    vocabulary = {word: index for index, word in enumerate(frequent_words)}
    word_indices = np.array([vocabulary.get(word, -1) for word in tokens])
    document_indices = np.repeat(np.arange(len(documents)), [len(document) for document in documents])
    is_frequent = word_indices >= 0
    return word_indices[is_frequent], np.unique(document_indices[is_frequent], return_inverse=True)[1]


def build_word_matrix() -> Any:
    """Return the PPMI of word pairs that are at most WINDOW_SIZE tokens apart in one document."""
    words, documents = _encode_dictionary()
    left_words, right_words = [], []
    for distance in range(1, WINDOW_SIZE + 1):
        positions = np.flatnonzero(documents[distance:] == documents[:-distance])
        left_words.append(words[positions])
        right_words.append(words[positions + distance])
    forward_counts = _assemble_csr(np.concatenate(left_words), np.concatenate(right_words), (words.max() + 1,) * 2)
    counts = forward_counts + forward_counts.T
    return Weighting.fit("ppmi", counts).apply(counts)


def build_document_matrix() -> Any:
    """Return the TF-IDF matrix of the documents, with logarithmic term counts."""
    words, documents = _encode_dictionary()
    counts = _assemble_csr(documents, words, (documents.max() + 1, words.max() + 1))
    counts.data = 1 + np.log(counts.data)
    return Weighting.fit("tfidf", counts).apply(counts)


def _sample_indices(rng: np.random.Generator, weights: np.ndarray, size: Any) -> np.ndarray:
    return rng.choice(len(weights), size, p=weights / weights.sum())


def _sample_interactions(
    shape: tuple[int, int], sample_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return users and items. Half of the items are moved to one of the user's tastes, which are residue classes."""
    user_count, item_count = shape
    users = _sample_indices(rng, rng.lognormal(0, 1.1, user_count), sample_count)
    items = _sample_indices(rng, (30.0 + np.arange(item_count)) ** -1.1, sample_count)
    user_tastes = _sample_indices(rng, np.arange(1, TASTE_COUNT + 1) ** -0.7, (user_count, TASTES_PER_USER))
    tastes = user_tastes[users, rng.integers(TASTES_PER_USER, size=sample_count)]
    follows_taste = rng.random(sample_count) < 0.5
    items = np.where(follows_taste, (items - items % TASTE_COUNT + tastes).clip(max=item_count - 1), items)
    return users.astype(np.int32), items.astype(np.int32)


def generate_ratings(nnz: int, rng: np.random.Generator) -> Any:
    """Return ratings from 1 to 5 with skewed user and item degrees. The default size is that of MovieLens 20M."""
    growth = nnz / DEFAULT_NNZ
    user_count, item_count = round(138_000 * growth**0.6), round(27_000 * growth**0.4)
    block_count = math.ceil(nnz / RATINGS_BLOCK_NNZ)
    block_shapes = [(len(users), item_count) for users in np.array_split(np.arange(user_count), block_count)]
    block_rngs = [rng, *rng.spawn(block_count - 1)]
    sample_count = 3 * nnz // (2 * block_count)  # About a third of the samples are duplicates.
    interactions = threads.map_tasks(
        lambda block: _sample_interactions(block_shapes[block], sample_count, block_rngs[block]), block_count
    )
    item_permutation = rng.permutation(item_count).astype(np.int32)

    def assemble_block(block: int) -> Any:
        users, items = interactions[block]
        A = _assemble_csr(users, item_permutation[items], block_shapes[block])
        A.data[:] = 1 + _sample_indices(block_rngs[block], np.array([1, 2, 6, 7, 4]), A.nnz)
        return A

    return sp.vstack(threads.map_tasks(assemble_block, block_count), format="csr")


def generate_web(nnz: int, rng: np.random.Generator) -> Any:
    """Return an R-MAT graph (Chakrabarti, Zhan and Faloutsos) with Graph500's parameters."""
    level_count, sample_count = round(np.log2(nnz / 16)), nnz * 2**20 // 10**6
    rows, columns = np.zeros(sample_count, np.int32), np.zeros(sample_count, np.int32)
    for level in range(level_count):
        samples = rng.random(sample_count, np.float32)
        quadrants = sum((samples > bound).view(np.int8) for bound in RMAT_CUMULATIVE_PROBABILITIES)
        rows |= np.int32(1 << level) * (quadrants >> 1)
        columns |= np.int32(1 << level) * (quadrants & 1)
    permutation = rng.permutation(1 << level_count)
    return _assemble_csr(permutation[rows], permutation[columns], (len(permutation),) * 2).sign()


def generate_skewed(shape: tuple[int, int], nnz: int, rng: np.random.Generator) -> Any:
    """Return a matrix with uniform row degrees and power-law column degrees."""
    columns = (shape[1] * rng.random(nnz) ** 3).astype(np.int32)
    return _assemble_csr(rng.integers(shape[0], size=nnz), columns, shape, rng.exponential(size=nnz))


def generate_tall(nnz: int, rng: np.random.Generator) -> Any:
    return generate_skewed((nnz // 8, min(2000, nnz // 50)), nnz, rng)


def generate_wide(nnz: int, rng: np.random.Generator) -> Any:
    return generate_tall(nnz, rng).T.tocsr()


def generate_hubs(nnz: int, rng: np.random.Generator) -> Any:
    """Return a matrix in which sixteen full rows hold half of the entries."""
    size = nnz // 32
    return sp.vstack([sp.csr_array(rng.random((16, size))), generate_skewed((size, size), nnz // 2, rng)], "csr")


def generate_banded(nnz: int, rng: np.random.Generator) -> Any:
    offsets = range(-16, 17)
    diagonals = [rng.standard_normal(nnz // len(offsets) - abs(offset)) for offset in offsets]
    return sp.diags_array(diagonals, offsets=offsets, format="csr")


def generate_dense(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Return a Gaussian array whose column j is divided by √j."""
    A = rng.standard_normal(shape)
    A /= np.sqrt(np.arange(1, shape[1] + 1))
    return A


def generate_uniform(shape: tuple[int, int], nnz: int, dtype: type, rng: np.random.Generator) -> Any:
    """Return a matrix with uniform positions and values. Its singular values after the first are clustered."""
    return sp.random_array(shape, density=min(nnz / math.prod(shape), 1), format="csr", dtype=dtype, rng=rng)


@dataclass(frozen=True)
class Workload:
    """A validated workload name. Nothing is generated until `build_matrix` is called."""

    build_matrix: Callable[[], Any]
    estimated_nnz: int = 0  # It is 0 for a matrix from the dictionary.
    build_mass_matrix: Callable[[], Any] | None = None


TEXT_BUILDERS: dict[str, Callable[[], Any]] = {"words": build_word_matrix, "documents": build_document_matrix}
GENERATORS = {
    "ratings": generate_ratings,
    "web": generate_web,
    "tall": generate_tall,
    "wide": generate_wide,
    "hubs": generate_hubs,
    "banded": generate_banded,
}
DEFAULT_SIZES = {
    "dense": "200000x384",
    "sparse": "1000x1000",
    "complex": "3000x3000",
    "neighbours": "50k",
    "grid": "300x337",
    "elements": "300x337",
    "laplacian": "7000",
}
GRAPH_KINDS = ("symmetric-words", "symmetric-web", "neighbours", "grid")  # Their largest eigenvalues are timed.
SEMIDEFINITE_KINDS = ("elements", "laplacian")  # Their smallest eigenvalues are timed.
KINDS = (*TEXT_BUILDERS, *GENERATORS, "dense", "sparse", "complex", *GRAPH_KINDS, *SEMIDEFINITE_KINDS)


def get_kind(name: str) -> str | None:
    """Return the workload kind in `name`, or None if there is none or a file has that name."""
    kind = name.partition(":")[0]
    return kind if kind in KINDS and not Path(name).exists() else None


def build_workload(name: str, growth: float = 1) -> Any:
    return parse_workload(name, growth).build_matrix()


def parse_workload(name: str, growth: float = 1) -> Workload:
    """Validate `name`. For weak scaling, `growth` multiplies the entry count or the row count."""
    kind, separator, size_text = name.partition(":")
    size = size_text.lower() if separator else DEFAULT_SIZES.get(kind)
    if kind in GRAPH_KINDS:
        graph = _parse_size(kind.removeprefix("symmetric-"), size, growth)
        workload = Workload(lambda: graphs.compute_normalised_adjacency(graph.build_matrix()), 2 * graph.estimated_nnz)
    else:
        workload = _parse_size(kind, size, growth)
    bytes_per_entry = np.dtype(float).itemsize if kind == "dense" else BYTES_PER_ENTRY
    memory.require_memory(bytes_per_entry * workload.estimated_nnz, f"generating {name}")
    return workload


def _parse_size(kind: str, size: str | None, growth: float) -> Workload:
    rng = np.random.default_rng(0)
    if kind in TEXT_BUILDERS:
        if size is not None or growth != 1:
            raise InputError(f"{kind} is real text, so its size cannot change")
        _find_dictionary()
        return Workload(TEXT_BUILDERS[kind])
    if kind in GENERATORS:
        nnz = DEFAULT_NNZ if size is None else _parse_count(size, MIN_NNZ, f"its entries, as in {kind}:4M")
        nnz = round(growth * nnz)
        return Workload(lambda: GENERATORS[kind](nnz, rng), nnz)
    assert size is not None
    if kind in ("neighbours", "laplacian"):
        node_count = round(growth * _parse_count(size, graphs.NEIGHBOUR_COUNT + 1, f"its nodes, as in {kind}:50k"))
        generate = graphs.generate_neighbour_graph if kind == "neighbours" else graphs.generate_random_laplacian
        return Workload(lambda: generate(node_count, rng), graphs.NEIGHBOUR_COUNT * node_count)
    if kind in ("sparse", "complex"):
        shape_text, separator, nnz_text = size.partition(":")
        shape = _parse_shape(shape_text, kind, growth)
        description = f"a shape and then entries, as in {kind}:3000x3000:45k"
        nnz = round(growth * _parse_count(nnz_text, 1, description)) if separator else ENTRIES_PER_ROW * shape[0]
        dtype = complex if kind == "complex" else float
        return Workload(lambda: generate_uniform(shape, nnz, dtype, rng), nnz + sum(shape))
    shape = _parse_shape(size, kind, growth)
    if kind == "dense":
        return Workload(lambda: generate_dense(shape, rng), math.prod(shape))
    if kind == "grid":
        return Workload(lambda: graphs.generate_grid_graph(shape), 2 * math.prod(shape))
    return Workload(
        lambda: graphs.assemble_stiffness_matrix(shape),
        9 * math.prod(shape),
        build_mass_matrix=lambda: graphs.assemble_mass_matrix(shape),
    )


def _parse_shape(text: str, kind: str, growth: float) -> tuple[int, int]:
    rows_text, _, columns_text = text.replace("×", "x").partition("x")
    description = f"its rows and columns, as in {kind}:2000x500"
    return round(growth * _parse_count(rows_text, 2, description)), _parse_count(columns_text, 2, description)


def _parse_count(text: str, minimum: int, description: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d*)?)([kmg]?)", text)
    count = round(float(match[1]) * SIZE_SUFFIXES[match[2]]) if match else 0
    if count < minimum:
        raise InputError(f"this workload's size is {description}: {text!r} is not a number of at least {minimum:,}")
    return count
