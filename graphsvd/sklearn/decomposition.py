"""Subclasses of scikit-learn's `TruncatedSVD` and `PCA` that fit with graphsvd's solvers."""

import math
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from graphsvd import dtypes
from graphsvd.api import drop_in
from graphsvd.api.factorize import factorize
from graphsvd.api.solving import create_solver_options
from graphsvd.backends.cpu.blocks.phases import scale_columns
from graphsvd.backends.cpu.runtime import threads
from graphsvd.errors import InputError, require_extra
from graphsvd.inputs import arguments, devices, resolution
from graphsvd.results.fold_in import project_rows
from graphsvd.results.result import Result
from graphsvd.solvers.accuracy import Accuracy

with require_extra("sklearn"):
    from sklearn import decomposition
    from sklearn.utils import gen_batches
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["PCA", "TruncatedSVD"]

# Up to this number of stored entries, tol=0 solves to machine precision, because the extra time is negligible.
MAX_NNZ_FOR_MACHINE_PRECISION = 2**20
BATCH_ENTRY_COUNT = 2**22  # The residual matrix is formed in dense batches of this many entries.


class TruncatedSVD(decomposition.TruncatedSVD):
    """A `sklearn.decomposition.TruncatedSVD` that always solves to convergence.

    `threads` and `device` are as in `graphsvd.svd`. `algorithm` and the randomized solver's settings have no effect.
    """

    _parameter_constraints: ClassVar = decomposition.TruncatedSVD._parameter_constraints | {
        "threads": [Integral, None],
        "device": [str, None],
    }
    device: devices.Device = None  # An estimator that was pickled by graphsvd 0.2 has no such instance attribute.

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        tol: float = 0.0,
        threads: int | None = None,
        device: devices.Device = None,
    ) -> None:
        super().__init__(
            n_components,
            algorithm=algorithm,
            n_iter=n_iter,
            n_oversamples=n_oversamples,
            power_iteration_normalizer=power_iteration_normalizer,
            random_state=random_state,
            tol=tol,
        )
        self.threads, self.device = threads, device

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit the model to X, and return the scores of X."""
        self._validate_params()
        with arguments.configure_threads(self.threads):
            source = _validate_input(self, X, reset=True)
            row_count, column_count = source.shape
            context = f" for n_features={column_count}"
            k = arguments.check_integer("n_components", self.n_components, 1, column_count, context)
            if not source.is_array and self.device != "cuda":  # The solve and the variances share one graph.
                source = source.with_matrix(source.build_graph())
            result = _factorize_source(self, source, min(k, row_count))
            scores, self.singular_values_, self.components_ = result
            scale_columns(scores, self.singular_values_)
            deviations, _ = _compute_standard_deviations(resolution.resolve_input(scores))
            _, total_deviation = _compute_standard_deviations(source)
        self.explained_variance_ = (deviations**2).astype(scores.dtype)
        self.explained_variance_ratio_ = ((deviations / (total_deviation or math.inf)) ** 2).astype(scores.dtype)
        return scores

    def transform(self, X: Any) -> np.ndarray:
        """Return the scores of X."""
        check_is_fitted(self)
        return _project_input(self, X, None, None)


class PCA(decomposition.PCA):
    """A `sklearn.decomposition.PCA` that always solves to convergence, on dense and on sparse input.

    `scale` divides each column by its standard deviation (ddof=1), which is stored in `scale_`. `threads` and
    `device` are as in `graphsvd.svd`. X is never overwritten, and the randomized solver's settings have no effect.
    """

    _parameter_constraints: ClassVar = decomposition.PCA._parameter_constraints | {
        "scale": ["boolean"],
        "threads": [Integral, None],
        "device": [str, None],
    }
    device: devices.Device = None  # An estimator that was pickled by graphsvd 0.2 has no such instance attribute.

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        scale: bool = False,
        threads: int | None = None,
        device: devices.Device = None,
    ) -> None:
        super().__init__(
            n_components,
            copy=copy,
            whiten=whiten,
            svd_solver=svd_solver,
            tol=tol,
            iterated_power=iterated_power,
            n_oversamples=n_oversamples,
            power_iteration_normalizer=power_iteration_normalizer,
            random_state=random_state,
        )
        self.scale, self.threads, self.device = scale, threads, device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model to X."""
        self._fit(X, needs_left_vectors=self.n_components == "mle")
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit the model to X, and return the scores of X."""
        scores = self._fit(X, needs_left_vectors=True)
        with threads.limit_threads(self.threads):
            scale_columns(scores, self.singular_values_ / self._compute_score_divisors())
        return scores

    def transform(self, X: Any) -> np.ndarray:
        """Return the scores of X."""
        check_is_fitted(self)
        scores = _project_input(self, X, self.mean_.astype(float) + self._mean_remainder, self.scale_)
        if self.whiten:
            scores /= self._compute_score_divisors()
        return scores

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the rows that have the scores X, in the units of the fitted data."""
        return self._create_standardised_model().inverse_transform(X) * self._get_column_scales() + self.mean_

    def get_covariance(self) -> np.ndarray:
        """Return the covariance of the probabilistic PCA model, in the units of the fitted data."""
        covariance, scales = self._create_standardised_model().get_covariance(), self._get_column_scales()
        return covariance * np.outer(scales, scales)

    def get_precision(self) -> np.ndarray:
        """Return the inverse of `get_covariance()`."""
        precision, scales = self._create_standardised_model().get_precision(), self._get_column_scales()
        return precision / np.outer(scales, scales)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.array_api_support = True, False
        return tags

    def _fit(self, X: Any, needs_left_vectors: bool) -> np.ndarray:
        """Set the fitted attributes. Return U, which may have no rows unless `needs_left_vectors` is set."""
        self._validate_params()
        with arguments.configure_threads(self.threads):
            source = _validate_input(self, X, reset=True)
            result = _factorize_source(
                self,
                source,
                self._choose_rank(source),
                center=True,
                scale=self.scale,
                needs_left_vectors=needs_left_vectors,
            )
            k = self._count_retained_components(result)
            residual_sum_of_squares = _compute_residual_sum_of_squares(source, result, k)
        assert result.mean is not None
        dtype, degrees_of_freedom = result.s.dtype, max(source.shape[0] - 1, 1)
        discarded_count = max(min(source.shape) - k, 1)
        self.n_samples_, self.n_components_ = source.shape[0], k
        self.components_ = result.Vt if k == len(result.s) else result.Vt[:k].copy()
        self.singular_values_ = result.s[:k]
        self.explained_variance_ = (result.s[:k] / math.sqrt(degrees_of_freedom)) ** 2
        self.explained_variance_ratio_ = result.explained_variance_ratio[:k]
        self.noise_variance_ = dtype.type(residual_sum_of_squares / degrees_of_freedom / discarded_count)
        self.mean_ = result.mean.astype(dtype)
        self._mean_remainder = result.mean - self.mean_  # The rounding error of a float32 mean would bias every score.
        self.scale_ = None if result.scale is None else result.scale.astype(dtype)
        return result.U[:, :k]

    def _choose_rank(self, source: resolution.Source) -> int | float:
        """Return the `k` for `svd` that yields at least the components that `n_components` requests."""
        requested, (row_count, column_count) = self.n_components, source.shape
        max_rank = min(source.shape)
        if requested is None:  # With ARPACK, scikit-learn returns one component fewer. The output shape must match.
            is_arpack = self.svd_solver == "arpack" or (self.svd_solver == "auto" and not source.is_array)
            return max(max_rank - is_arpack, 1)
        if requested == "mle":
            if row_count < column_count:
                raise InputError(
                    f"n_components='mle' requires n_samples >= n_features, but X is {row_count} × {column_count}"
                )
            return max_rank
        if isinstance(requested, Integral):
            context = f" for n_samples={row_count} and n_features={column_count}"
            return max(arguments.check_integer("n_components", requested, 0, max_rank, context), 1)
        # `svd` stops when it reaches a variance ratio to within rounding, whereas scikit-learn must exceed the ratio.
        return min(float(requested) * (1 + 2 * Accuracy.from_dtype(source.dtype).floor), math.nextafter(1, 0))

    def _count_retained_components(self, result: Result) -> int:
        requested = self.n_components
        if requested is None:
            return len(result.s)
        if requested == "mle":  # Minka's estimate depends only on the spectrum, which the scores share with the data.
            return int(decomposition.PCA("mle", svd_solver="full").fit(result.scores).n_components_)
        if isinstance(requested, Integral):
            return int(requested)
        return 1 + int(np.searchsorted(result.explained_variance_ratio.cumsum()[:-1], requested, side="right"))

    def _compute_score_divisors(self) -> np.ndarray:
        """Return the whitening divisors. They are infinite past the rank, where scores are only rounding errors."""
        s = self.singular_values_
        if not self.whiten:
            return np.ones_like(s)
        is_past_rank = s <= Accuracy.from_dtype(np.dtype(float)).floor * s.max(initial=0)
        return np.where(is_past_rank, np.inf, s / math.sqrt(max(self.n_samples_ - 1, 1)))

    def _get_column_scales(self) -> np.ndarray:
        return np.ones_like(self.mean_) if self.scale_ is None else self.scale_

    def _create_standardised_model(self) -> Any:
        """Return scikit-learn's estimator in the state of a fit to the centred and scaled data."""
        check_is_fitted(self)
        model = decomposition.PCA()
        vars(model).update(vars(self), mean_=np.zeros_like(self.mean_))
        return model


def _validate_input(estimator: Any, X: Any, reset: bool) -> resolution.Source:
    """Run scikit-learn's checks, except for type conversion and the NaN check, which graphsvd runs in parallel."""
    is_float_matrix = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind == "f"
    X = validate_data(
        estimator, X, reset=reset, skip_check_array=is_float_matrix, accept_sparse=True, ensure_all_finite=False
    )
    return resolution.resolve_input(X)


def _factorize_source(estimator: Any, source: resolution.Source, k: int | float, **factorize_options: Any) -> Result:
    uses_estimator_tolerance = estimator.tol or source.nnz <= MAX_NNZ_FOR_MACHINE_PRECISION
    tol = drop_in.convert_tolerance(estimator.tol, squared=True) if uses_estimator_tolerance else None
    options = create_solver_options(tol, None, drop_in.create_generator(estimator.random_state), None)
    with devices.open_source(source, estimator.device) as device_source:
        return drop_in.solve_to_best_accuracy(partial(factorize, device_source, k, **factorize_options), options)


def _project_input(estimator: Any, X: Any, mean: np.ndarray | None, scale: np.ndarray | None) -> np.ndarray:
    with arguments.configure_threads(estimator.threads):
        return project_rows(_validate_input(estimator, X, reset=False), estimator.components_, mean, scale)


def _compute_standard_deviations(source: resolution.Source) -> tuple[np.ndarray, float]:
    """Return the columns' standard deviations (ddof=0), and their 2-norm. The variances themselves could overflow."""
    moments, scale_factor = source.compute_moments()
    variances = moments.deviations / source.shape[0]
    return np.sqrt(variances) * scale_factor, math.sqrt(variances.sum()) * scale_factor


def _compute_residual_sum_of_squares(source: resolution.Source, result: Result, k: int) -> float:
    """Return the squared Frobenius norm of the centred and scaled matrix minus its first k components."""
    squares, ratios = result.s.astype(float) ** 2, result.explained_variance_ratio.astype(float)
    if len(squares) == min(source.shape) or not ratios[0]:
        return float(squares[k:].sum())
    row_count, column_count = source.shape
    residual_ratio = max(1 - ratios[:k].sum(), 0)
    has_cancellation = residual_ratio < math.sqrt(dtypes.get_epsilon(source.dtype))
    if not has_cancellation or row_count * column_count > max(source.nnz, BATCH_ENTRY_COUNT):
        return float(residual_ratio * squares[0] / ratios[0])

    # V is orthonormalised again in double precision, because its rounding errors would count towards the residual.
    V = result.Vt[:k].T.astype(float)
    V = V @ np.linalg.inv(np.linalg.cholesky(V.T @ V)).T
    A = source.to_array() if source.is_array else source.to_sparse().tocsr()
    total = 0.0
    for batch in gen_batches(row_count, max(BATCH_ENTRY_COUNT // column_count, 1)):
        block = A[batch] if source.is_array else A[batch].toarray()
        block = (block - result.mean) / (1 if result.scale is None else result.scale)
        total += float(np.linalg.norm(block - block @ V @ V.T)) ** 2
    return total
