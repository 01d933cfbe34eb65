"""Saved graphs: memory mapping, older format versions, damaged files and failed writes."""

import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import graphsvd
from graphsvd.formats import matrix_market
from graphsvd.formats.data import EntryProvenance
from graphsvd.formats.graph_directory import store
from graphsvd.inputs import resolution
from tests.support import (
    DTYPES,
    ROOT,
    assert_bitwise_identical,
    compute_lapack_singular_values,
    create_power_law_matrix,
    create_random_sparse,
    standardise_columns,
)


def test_mapped_tiled_graph_is_bitwise_identical_and_not_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "TILE_BATCH_SIZE", 100_000)
    A = create_power_law_matrix((50, 400_000), 1_500_000) * 0.1
    graphsvd.Graph(A).save(tmp_path / "a.graph")
    graph = graphsvd.Graph.open(tmp_path / "a.graph")
    result = graphsvd.pca(graph, 4, scale=True)
    assert_bitwise_identical(result, graphsvd.pca(A, 4, scale=True))
    np.testing.assert_allclose(
        result.s, compute_lapack_singular_values(standardise_columns(A, scale=True))[:4], rtol=1e-10
    )
    mapped = resolution.resolve_input(graph).build_graph()
    assert mapped.tilings[0].parts is mapped.saved_tiles[0] is not None
    without_saved_tiles = resolution.resolve_input(graph).with_matrix(
        replace(mapped, saved_tiles=(None, None))
    )  # as in version 1
    assert_bitwise_identical(result, graphsvd.pca(without_saved_tiles, 4, scale=True))
    assert np.shares_memory(without_saved_tiles.build_graph().tilings[0].parts.weights, mapped.rows.weights)


@pytest.mark.parametrize("dtype", DTYPES)
def test_mapped_graph_gives_bitwise_identical_results(dtype, tmp_path):
    A = create_power_law_matrix((30_000, 20_000), 30_000, dtype) * 2.0**20
    graphsvd.Graph(A).save(tmp_path / "a.graph")
    graph = graphsvd.Graph.open(tmp_path / "a.graph")
    assert_bitwise_identical(graphsvd.pca(graph, 4), graphsvd.pca(A, 4))
    assert_bitwise_identical(graphsvd.pcafast(tmp_path / "a.graph"), graphsvd.pcafast(A))
    assert_bitwise_identical([graphsvd.lanczos(graph, 3).T], [graphsvd.lanczos(A, 3).T])


def test_graph_of_format_version_1_opens():
    graph = graphsvd.Graph.open(ROOT / "tests" / "fixtures" / "table_v1.graph")
    assert (graph @ np.eye(4)).tolist() == [[1.5, 0, 0, 2], [0, 250, 0, 1], [3, 0, 100, 0]]
    assert (graph.row_ids.tolist(), graph.column_ids.tolist()) == (["a", "b", "c"], ["007", "7", "=x", "é"])


def test_symmetric_graph_of_format_version_2_opens():
    directory = ROOT / "tests" / "fixtures" / "symmetric_v2.graph"
    graph = graphsvd.Graph.open(directory)
    expected = [[0, 0, 250], [0, 2, 2.5], [250, 2.5, 0]]
    assert (graph @ np.eye(3)).tolist() == (graph.H @ np.eye(3)).tolist() == expected
    assert graph.row_ids.tolist() == graph.column_ids.tolist() == ["007", "a", "é"]
    assert store.read_origin(directory) == EntryProvenance(2, has_values=True)
    np.testing.assert_allclose(graphsvd.svd(graph, 2).s, compute_lapack_singular_values(expected)[:2])


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage", [flip_bit, lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-1])]
)
def test_damage_to_any_file_is_an_error(damage, tmp_path):
    intact_directory = ROOT / "tests" / "fixtures" / "table_v1.graph"
    for file in intact_directory.iterdir():
        copy = shutil.copytree(intact_directory, tmp_path / f"{file.name}.graph")
        damage(copy / file.name)
        with pytest.raises(graphsvd.InputError, match=r"damaged|not a complete"):
            graphsvd.svd(copy, 1)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_conversion_leaves_the_old_graph_and_nothing_else(failure, tmp_path, run_command, monkeypatch):
    matrix_market.write_matrix(tmp_path / "a.mtx", create_random_sparse((50, 40)))
    graphsvd.Graph(np.eye(2)).save(tmp_path / "a.graph")
    monkeypatch.setattr(store, "_compute_file_checksum", mock.Mock(side_effect=failure))
    assert run_command("convert", tmp_path / "a.mtx", tmp_path / "a.graph")[0] in (2, 130)
    monkeypatch.undo()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.graph", "a.mtx"]
    assert graphsvd.Graph.open(tmp_path / "a.graph").shape == (2, 2)
    assert run_command("convert", tmp_path / "a.mtx", tmp_path / "a.graph")[0] == 0
    assert graphsvd.Graph.open(tmp_path / "a.graph").shape == (50, 40)


def test_directory_with_other_files_is_never_replaced(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(graphsvd.InputError, match="not just a saved graph"):
        graphsvd.Graph(np.eye(2)).save(tmp_path)
    assert (tmp_path / "thesis.tex").exists()
