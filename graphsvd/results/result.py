"""The result of `svd` and `pca`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, Unpack

import numpy as np

from graphsvd import dtypes
from graphsvd.errors import InputError
from graphsvd.formats.options import ReadOptions
from graphsvd.inputs import arguments
from graphsvd.inputs.devices import copy_to_host, is_on_gpu
from graphsvd.results import fold_in
from graphsvd.results.column_matching import match_columns
from graphsvd.results.decomposition import Decomposition, LabelledTable, create_frame
from graphsvd.results.summary import Summary, SummaryColumn
from graphsvd.weighting import Weighting

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Result(Decomposition):
    """U · diag(s) · Vt approximates (weighted A − mean) / scale. It unpacks as `U, s, Vt = result`.

    `residuals[i]` is √(‖A v − σ u‖² + ‖Aᴴ u − σ v‖²), computed from the returned vectors.
    `explained_variance_ratio[i]` is σ² divided by that matrix's squared Frobenius norm.
    `products` is the number of vectors that were multiplied by it or by its adjoint.
    `description` says how the input was read.
    """

    KIND: ClassVar[str] = "result"

    U: np.ndarray
    s: np.ndarray
    Vt: np.ndarray
    residuals: np.ndarray
    converged: bool
    products: int
    explained_variance_ratio: np.ndarray
    row_ids: np.ndarray | None = None
    column_ids: np.ndarray | None = None
    mean: np.ndarray | None = None
    scale: np.ndarray | None = None
    weighting: Weighting | None = None
    description: str | None = None

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.U, self.s, self.Vt))

    @property
    def scores(self) -> np.ndarray:
        """The rows' coordinates, U · diag(s)."""
        return self.U * self.s

    @property
    def explained_variance(self) -> np.ndarray:
        """The variance of each column of `scores`, σ² / (row count − 1). Without centring, it is taken about zero."""
        return (self.s / math.sqrt(max(len(self.U) - 1, 1))) ** 2

    def transform(
        self, new_rows: Any, *, threads: int | None = None, **read_options: Unpack[ReadOptions]
    ) -> np.ndarray:
        """Return the scores of new rows, in their order, after the fitted weighting, centring and scaling.

        `new_rows` is any input of `svd`, and is read with the options of `graphsvd.read`. A vector or a Series is one
        row, and yields a vector. Columns are matched by id if both matrices have ids, and otherwise by position.
        Unknown columns are ignored with a warning. An absent column is zero in a list of entries, and is an error in
        any other input. `missing="mean"` replaces missing values with the fitted means.
        """
        model = self._copy_model_to_host()
        with arguments.configure_threads(threads):
            source, is_vector = fold_in.resolve_rows(copy_to_host(new_rows), self.column_ids, **read_options)
            column_indices = match_columns(source, self.column_ids, self.Vt.shape[1])
            if read_options.get("missing") == "mean":
                source = fold_in.impute_missing_values(source, column_indices, None if self.weighting else model.mean)
            scores = fold_in.project_rows(source, model.Vt, model.mean, model.scale, column_indices, model.weighting)
        return _match_device(scores[0] if is_vector else scores, new_rows)

    def inverse_transform(self, scores: Any) -> np.ndarray:
        """Return the dense rows that have these scores: scores · Vt · scale + mean.

        A weighting is not inverted, so the result approximates rows of the weighted matrix.
        """
        model, host_scores = self._copy_model_to_host(), np.asarray(copy_to_host(scores))
        dtype = np.result_type(dtypes.get_working_dtype(host_scores.dtype), self.Vt.dtype)
        if host_scores.ndim not in (1, 2) or host_scores.shape[-1] != len(self.s):
            raise InputError(f"each row needs {len(self.s)} scores, but scores has the shape {host_scores.shape}")
        rows = host_scores.astype(dtype, copy=False) @ model.Vt
        if model.scale is not None:
            rows *= model.scale
        if model.mean is not None:
            rows += model.mean
        return _match_device(rows, scores)

    def to_host(self) -> Self:
        host = super().to_host()
        if self.weighting is None:
            return host
        weighting = replace(self.weighting, column_factors=copy_to_host(self.weighting.column_factors))
        return replace(host, weighting=weighting)

    def _copy_model_to_host(self) -> Self:
        """Return `to_host()` without the rows of U, which the transforms do not use."""
        return replace(self, U=self.U[:0]).to_host()

    def frame(self, name: Literal["scores", "loadings", "spectrum"] = "scores") -> "pd.DataFrame":
        """Return a pandas frame of the scores, the loadings (V, with columns of unit length) or the singular values."""
        host = self.to_host()
        table_factories = {
            "scores": host._create_score_table,
            "loadings": host._create_loading_table,
            "spectrum": host._create_variance_table,
        }
        return create_frame(name, table_factories)

    def plot(self, color: Any = None, components: tuple[int, int] | None = None) -> "Figure":
        """Return a Matplotlib figure of the spectrum, the cumulative variance, and the scores on two components.

        Args:
            color: a class or a number for each row, as a sequence in row order or a Series or dictionary by id.
                By default, the row ids are used as classes if they consist of a few repeated values.
            components: the two components to plot, numbered from 1. The default is (1, 2).
        """
        from graphsvd.plots import figures

        host = self.to_host()
        points = figures.RowPoints.from_vectors(host.U, self.row_ids, color, components, scales=host.s)
        return figures.plot_singular_triplets(host.s, host.explained_variance_ratio, self.converged, points)

    def create_export_tables(self) -> dict[str, LabelledTable]:
        spectrum = LabelledTable.from_spectrum(
            singular_value=self.s, residual=self.residuals, explained_variance_ratio=self.explained_variance_ratio
        )
        tables = {
            "U": LabelledTable.from_vectors(self.U, self.row_ids),
            "s": spectrum,
            "V": self._create_loading_table(),
        }
        return tables if self.mean is None else tables | {"scores": self._create_score_table()}

    def _create_score_table(self) -> LabelledTable:
        return LabelledTable.from_vectors(self.scores, self.row_ids)

    def _create_loading_table(self) -> LabelledTable:
        return LabelledTable.from_vectors(self.Vt.conj().T, self.column_ids)

    def _create_variance_table(self) -> LabelledTable:
        return LabelledTable.from_spectrum(
            singular_value=self.s,
            residual=self.residuals,
            explained_variance=self.explained_variance,
            explained_variance_ratio=self.explained_variance_ratio,
            cumulative_ratio=self.explained_variance_ratio.cumsum(),
        )

    def _create_summary(self) -> Summary:
        title_parts = [f"{'SVD' if self.mean is None else 'PCA'} of a {len(self.U):,} × {self.Vt.shape[1]:,} matrix"]
        if self.weighting:
            title_parts.append(f"weighted by {self.weighting.name}")
        if self.scale is not None:
            title_parts.append("scaled")
        title = f"{', '.join(title_parts)}: k = {len(self.s):,}, {self.U.dtype}"
        s, ratios, residuals = map(copy_to_host, (self.s, self.explained_variance_ratio, self.residuals))
        columns = [SummaryColumn("singular value", s, "#.6g")]
        if not np.isnan(ratios).any():  # The ratios are NaN for a LinearOperator, whose norm is unknown.
            columns += [SummaryColumn("share", ratios, ".2%"), SummaryColumn("cumulative", ratios.cumsum(), ".2%")]
        return Summary(title, self.description, columns, self.converged, self.products, residuals)

    def _to_archive(self) -> dict[str, Any]:
        values = super()._to_archive()
        if weighting := values.pop("weighting"):
            values |= {"weight": weighting.name, "weight_factors": weighting.column_factors}
        return values

    @classmethod
    def from_archive(cls, values: Mapping[str, Any]) -> Self:
        result = super().from_archive(values)
        if "weight" not in values:
            return result
        return replace(result, weighting=Weighting(values["weight"], values["weight_factors"]))


def _match_device(array: np.ndarray, user_input: Any) -> Any:
    """Return the array as a CuPy array if the user's input was on a GPU."""
    if not is_on_gpu(user_input):
        return array
    import cupy

    return cupy.asarray(array)
