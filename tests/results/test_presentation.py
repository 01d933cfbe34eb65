"""Test the summaries, frames, figures and exports of results."""

import warnings
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import scipy.io

import graphsvd
from graphsvd.plots import colours, figures
from graphsvd.results import export
from graphsvd.results.eigen_result import EigenResult

X = np.random.default_rng(0).normal(0, np.arange(1, 15), (30, 14))
MARKUP_AND_CONTROLS = "<b>$x^$</b>\x1b[2J\x00\ufffe--"


def to_strings(values):
    return np.array([str(value) for value in values], np.dtypes.StringDType())


@pytest.fixture(scope="module")
def result():
    rows, columns = to_strings(f"r{i}" for i in range(30, 0, -1)), to_strings("nmlkjihgfedcba")
    return replace(graphsvd.pca(X, 13), row_ids=rows, column_ids=columns, description="a table")


@pytest.fixture
def eigen_result():
    values, vectors = np.linalg.eigh(np.abs(X.T @ X))
    return EigenResult(
        values[:-4:-1], vectors[:, :-4:-1], np.full(3, 1e-9), True, 9, "largest", to_strings("nmlkjihgfedcba")
    )


def test_summary_shows_shape_description_values_and_convergence(result):
    s = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    lines = repr(result).splitlines()
    assert lines[:2] == ["PCA of a 30 × 14 matrix: k = 13, float64", "Read as a table"]
    for line, i in [(lines[4], 1), (lines[-2], 12)]:
        ratios = s**2 / (s @ s)
        assert line.split() == [str(i + 1), f"{s[i]:#.6g}", f"{ratios[i]:.2%}", f"{ratios[: i + 1].sum():.2%}"]
    assert lines[-1].startswith("Converged")
    unconverged = replace(result, converged=False)
    assert "Not converged" in str(unconverged)
    assert "not converged" in unconverged.plot().axes[0].get_title()


def test_unknown_variance_ratios_are_omitted(result):
    result = replace(result, explained_variance_ratio=np.full(13, np.nan))
    assert "nan" not in repr(result).lower()
    assert [panel.get_title() for panel in result.plot().axes] == ["Spectrum", "Rows"]


def test_description_is_escaped(result, eigen_result):
    for with_markup in (
        replace(result, description=MARKUP_AND_CONTROLS),
        replace(eigen_result, description=MARKUP_AND_CONTROLS),
    ):
        assert repr(with_markup).replace("\n", "").isprintable()
        page = ElementTree.fromstring(with_markup._repr_html_().replace("<br>", "<br/>"))
        assert page.find(".//b") is None
        assert "<b>$x^$</b>" in "".join(page.itertext())


def test_frames_are_labelled(result):
    scores, loadings, spectrum = map(result.frame, ("scores", "loadings", "spectrum"))
    table = pd.DataFrame(X, result.row_ids.tolist(), list("nmlkjihgfedcba"))
    pd.testing.assert_frame_equal((table - table.mean()) @ loadings.sort_index(), scores, check_names=False)
    np.testing.assert_allclose(spectrum["explained_variance"], scores.var())
    assert spectrum.loc[13, "cumulative_ratio"] == pytest.approx(scores.var().sum() / table.var().sum())
    loadings.iloc[:] = 0
    assert result.Vt.any()
    with pytest.raises(graphsvd.InputError, match="'loadings'"):
        result.frame("U")


@pytest.mark.parametrize("labels", [list(range(20, -10, -1)), ["007", *map(str, range(29))], ["a"] * 30])
def test_frame_restores_the_input_index(result, labels):
    assert replace(result, row_ids=to_strings(labels)).frame().index.tolist() == labels


def test_eigen_result_unpacks_prints_and_converts_to_frames(eigen_result):
    values, vectors = eigen_result
    assert repr(eigen_result).startswith("Largest eigenvalues of a 14 × 14 matrix")
    assert f"{values[2]:#.6g}" in repr(eigen_result)
    assert eigen_result.frame("vectors").loc["m", "component_3"] == vectors[1, 2]
    assert eigen_result.frame("spectrum").loc[2].tolist() == [values[1], 1e-9]


def get_plotted_classes(figure):
    """Map each marker's coordinates to the legend's label for its colour."""
    panel = next(panel for panel in figure.axes if panel.get_title() == "Rows")
    legend, markers = panel.get_legend(), panel.collections[0]
    names = {
        tuple(marker.get_color()): text.get_text()
        for marker, text in zip(legend.legend_handles, legend.texts, strict=True)
    }
    return {
        tuple(coordinates): names[tuple(rgba[:3])]
        for coordinates, rgba in zip(markers.get_offsets(), markers.get_facecolors(), strict=True)
    }


@pytest.mark.parametrize("color_type", ["list", "series", "series by id", "dictionary", "column", "ids"])
def test_each_row_has_the_colour_of_its_class(result, color_type):
    classes = ["_low" if value < 0 else "high" for value in X[:, 0]]
    by_id = pd.Series(classes, result.row_ids.tolist()).sort_index()
    color = {
        "list": classes,
        "series": pd.Series(classes, dtype="category"),
        "series by id": by_id,
        "dictionary": by_id.to_dict(),
        "column": colours.TextColumn("kind", to_strings(classes)),
        "ids": None,
    }[color_type]
    figure = (
        replace(result, row_ids=to_strings(classes)).plot(None, (3, 1))
        if color_type == "ids"
        else result.plot(color, (3, 1))
    )
    assert get_plotted_classes(figure) == dict(zip(map(tuple, result.scores[:, [2, 0]]), classes, strict=True))


def test_series_with_a_partly_matching_index_is_aligned_by_id(result):
    color = pd.Series([f"{i % 3}x" for i in range(30)], [f"r{i}" for i in range(30)])
    expected = ["missing", *(f"{i % 3}x" for i in range(29, 0, -1))]
    assert get_plotted_classes(result.plot(color)) == dict(zip(map(tuple, result.scores[:, :2]), expected, strict=True))


def test_rare_and_missing_classes_are_named_in_the_legend(result):
    classes = [None, np.nan, pd.NA, *"abcdefghijklmnopqrstuvwxy", "y", "y"]
    names = list(get_plotted_classes(result.plot(classes)).values())
    assert (names.count("y"), names.count("7 more, or missing")) == (3, 10)


@pytest.mark.parametrize("color", [X[:, 0], colours.TextColumn("x", to_strings(X[:, 0]))])
def test_numbers_use_a_continuous_colour_scale(result, color):
    *_, rows, _bar = result.plot(color).axes
    markers = rows.collections[0]
    np.testing.assert_equal(
        markers.get_array()[markers.get_offsets()[:, 0].argsort()], X[result.scores[:, 0].argsort(), 0]
    )


@pytest.mark.parametrize(
    "options", [{"color": "species"}, {"color": [1, 2]}, {"color": {"x": 1}}, {"components": (0, 1)}, {"components": 2}]
)
def test_plot_rejects_invalid_arguments(result, options):
    with pytest.raises(graphsvd.InputError, match=r"color|component"):
        result.plot(**options)


def test_eigen_plot_skips_a_first_vector_of_constant_sign(eigen_result):
    assert eigen_result.plot().axes[1].get_xlabel() == "component 2"
    assert replace(eigen_result, vectors=eigen_result.vectors[:, ::-1]).plot().axes[1].get_xlabel() == "component 1"
    assert eigen_result.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "color", [None, colours.TextColumn(MARKUP_AND_CONTROLS, to_strings([MARKUP_AND_CONTROLS, "b"] * 15))]
)
def test_ids_in_a_figure_are_not_parsed_as_markup(result, color, tmp_path):
    with_markup = replace(result, row_ids=to_strings(f"{MARKUP_AND_CONTROLS}{i}" for i in range(30)))
    with warnings.catch_warnings(action="error"):
        figures.save_result_figure(with_markup, tmp_path / "p.svg", color)
    assert ElementTree.parse(tmp_path / "p.svg").getroot().tag.endswith("svg")


def test_matrix_market_export_writes_id_files(result, tmp_path):
    def read_ids(name):
        return pd.read_csv(tmp_path / f"x.{name}.mtx.rows.csv")["id"].tolist()

    written = export.write_result(result, tmp_path / "x.mtx")
    assert (
        sorted(written) == sorted(tmp_path.iterdir()) == sorted(export.list_svd_paths(tmp_path / "x.mtx", centred=True))
    )
    assert read_ids("U") == read_ids("scores") == result.row_ids.tolist()
    assert read_ids("V") == result.column_ids.tolist()
    export.write_result(replace(result, row_ids=None), tmp_path / "x.mtx")
    assert read_ids("U") == list(range(30))
    assert len(export.write_result(replace(result, row_ids=None, column_ids=None), tmp_path / "y.mtx")) == 4


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".mtx"])
def test_an_eigen_result_is_exported(eigen_result, suffix, tmp_path):
    written = export.write_result(eigen_result, tmp_path / f"x{suffix}")
    assert written == export.list_eigen_paths(tmp_path / f"x{suffix}")
    names = tmp_path / f"x.values{suffix}", tmp_path / f"x.vectors{suffix}"
    if suffix == ".mtx":
        values, vectors = map(scipy.io.mmread, names)
        labels = pd.read_csv(written[2])["id"]
    else:
        spectrum, table = map(pd.read_csv if suffix == ".csv" else pd.read_parquet, names)
        values, labels, vectors = spectrum[["eigenvalue"]], table.pop("id"), table
    np.testing.assert_allclose(np.abs(X.T @ X) @ np.array(vectors), np.array(vectors) * np.array(values).T, atol=1e-9)
    assert labels.tolist() == list("nmlkjihgfedcba")
