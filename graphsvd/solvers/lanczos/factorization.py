"""A block Lanczos factorization of a Hermitian G, which grows by one block and shrinks by a thick restart.

After j steps, with Q = [Q₁ … Qⱼ],

    G Q = Q H + Qⱼ₊₁ Bⱼ [0 … 0 I]

H is block tridiagonal, with Aᵢ on its diagonal and Bᵢ below it (Golub and Underwood, 1977). A thick restart replaces Q
with its best Ritz vectors. H is then diagonal, except for one block row and column that couple those vectors to Qⱼ₊₁
(Wu and Simon, 2000).
"""

from dataclasses import dataclass

import numpy as np

from graphsvd import dtypes, profiling
from graphsvd.arithmetic import ceil_div
from graphsvd.interface.backend import Backend
from graphsvd.interface.indexing import Panels
from graphsvd.interface.recurrence import RecurrenceStep
from graphsvd.solvers.lanczos.orthogonality import OrthogonalityEstimator
from graphsvd.solvers.orthonormalisation import MIN_COLUMN_NORM, MIN_ERROR_GROWTH, orthonormalise
from graphsvd.solvers.problems.base import MeasuredPairs, Product
from graphsvd.solvers.selection import SelectionRule

# Below this many multiply-adds, full reorthogonalisation is faster than estimating which panels need it.
MIN_PARTIAL_REORTHOGONALISATION_WORK = 2**20
# These three are in units of ε.
BREAKDOWN_RATIO = 4  # A direction of a new block that is shorter than this times ‖G‖ means an invariant subspace.
BLOCK_ORTHOGONALITY_TOLERANCE = 30  # A smaller loss of orthogonality within one block counts as rounding error.
NEGLIGIBLE_COORDINATE = 4  # A smaller coordinate of a Ritz vector is rounding error.
CORRECTION_TASK_COLUMNS = 32  # The Ritz vectors that one task corrects.


@dataclass(frozen=True, eq=False)
class RitzPairs:
    """All of the Ritz pairs (θ, Q s), by falling priority."""

    values: np.ndarray
    coordinates: np.ndarray  # Each column is one s.
    residuals: np.ndarray  # ‖G Q s − θ Q s‖, as the factorization predicts it.

    def reorder(self, indices: np.ndarray) -> "RitzPairs":
        return RitzPairs(self.values[indices], self.coordinates[:, indices], self.residuals[indices])


class LanczosFactorization:
    """`basis` holds the locked vectors, then the `panel_count` panels of Q, and then the next block.

    Q is orthogonal to the locked vectors, and orthonormal to about half of the digits. `corrections` records what
    reorthogonalisation subtracted from its blocks, so the factorization is exact for H + corrections.
    """

    def __init__(
        self,
        backend: Backend,
        product: Product,
        locked: MeasuredPairs,
        capacity: int,
        full_reorthogonalisation: bool,
        rng: np.random.Generator,
    ) -> None:
        """Q may grow to `capacity` panels."""
        self.backend, self.product, self.rng = backend, product, rng
        self.full_reorthogonalisation = full_reorthogonalisation
        self.locked_panel_count, self.row_count, self.block_width = locked.V.shape
        self.locked_count = len(locked)
        self.free_dimension = self.row_count - self.locked_count  # The dimension that is left for Q.
        self.epsilon = dtypes.get_epsilon(locked.V.dtype)
        self.min_column_norm = MIN_COLUMN_NORM[dtypes.get_precision(locked.V.dtype)]
        self.panel_count = 0
        self.kept_panel_count = 0  # The leading panels of Q that are Ritz vectors from the last restart.
        self.B: np.ndarray | None = None  # None if the next block is random, and so did not come from the recurrence.
        self.norm_estimate = 0.0  # The largest entry of H so far, which is a lower bound on ‖G‖.
        self.basis = locked.V
        self.H = self.corrections = np.zeros((0, 0))
        self.estimator: OrthogonalityEstimator | None = None
        self.reserve(capacity)

    @property
    def dimension(self) -> int:
        return min(self.panel_count * self.block_width, self.free_dimension)

    @property
    def is_full(self) -> bool:
        return self.panel_count == self.capacity

    @property
    def is_exhausted(self) -> bool:
        """Whether Q spans the whole complement of the locked vectors, so that its Ritz pairs are exact."""
        return self.dimension == self.free_dimension

    def reserve(self, capacity: int) -> None:
        """Reallocate the basis and the small matrices for `capacity` panels of Q, and keep their contents."""
        max_capacity = ceil_div(self.free_dimension, self.block_width)
        spans_space = capacity + 1 >= max_capacity
        self.capacity = max_capacity if spans_space else capacity
        size = (self.capacity + 1) * self.block_width

        old_basis, dtype = self.basis, self.basis.dtype
        column_count = self.locked_panel_count * self.block_width + size
        self.basis = self.backend.allocate_panels(self.row_count, column_count, self.block_width, dtype)
        self.backend.assign_panels(self.basis[: len(old_basis)], old_basis)
        matrices, old_size = np.zeros((2, size, size), dtypes.get_double_dtype(dtype)), len(self.H)
        matrices[:, :old_size, :old_size] = self.H, self.corrections
        self.H, self.corrections = matrices

        is_small = self.basis.size * self.block_width < MIN_PARTIAL_REORTHOGONALISATION_WORK
        if self.estimator or not (self.full_reorthogonalisation or spans_space or is_small):
            self.estimator = OrthogonalityEstimator(self.backend, self.H, self.block_width, dtype)
            if self.panel_count:
                self.estimator.reset()

    def start(self, initial_vectors: Panels | None = None, weight: float = 1.0) -> None:
        """Make the next block random, plus `weight` times as much of a random mixture of `initial_vectors`.

        At a weight of 1, initial vectors from another matrix cannot hide an eigenvector.
        """
        index = self.locked_panel_count + self.panel_count
        block, column_count = self.basis[index : index + 1], min(self.block_width, self.free_dimension - self.dimension)
        block[0, :, column_count:] = 0
        self.backend.fill_random(block, np.arange(column_count), self.rng)
        if initial_vectors is not None and len(initial_vectors):
            mixture = self.rng.standard_normal((len(initial_vectors) * self.block_width, column_count))
            coefficients = mixture * weight * np.sqrt(self.row_count / len(mixture))
            self.backend.combine_panels(initial_vectors, coefficients, block, accumulate=True)
        orthonormalise(self.backend, self.basis, column_count, self.rng, index, np.arange(index))
        self.B = None

    def expand(self) -> None:
        """Take one Lanczos step: the next block joins Q as Qⱼ, and Qⱼ₊₁ is computed."""
        index = self.locked_panel_count + self.panel_count
        self.panel_count += 1

        # (1)  W = G Qⱼ
        self.product(self.basis[index : index + 1], self.basis[index + 1 : index + 2])

        # (2)  Aⱼ = Qⱼᴴ W, and W ← W − Qⱼ Aⱼ − Qⱼ₋₁ Bⱼ₋₁ᴴ
        selected = self.estimator.select_panels(self.panel_count) if self.estimator else np.arange(self.panel_count)
        step = self._describe_step(selected)
        coefficients, is_normalised, self.norm_estimate = self.backend.apply_recurrence(self.basis, self.H, step)
        if not step.may_normalise:
            if not self.is_exhausted:
                self.start()  # Less than one block of the space is left, and any basis of it serves.
            return

        # (3)  Qⱼ₊₁ Bⱼ = W, less its components along the locked vectors and the selected panels
        if not is_normalised:
            coefficients = self._orthonormalise_next_block(
                step.panel_indices[:-1], step.breakdown_ratio * self.norm_estimate, coefficients
            )
        B = coefficients[-self.block_width :]

        # (4)  Estimate the new block's loss of orthogonality, and reorthogonalise it at once if that is too large.
        if self.estimator:
            self._record_corrections(selected, coefficients)
            if not self.estimator.advance(self.panel_count, self.kept_panel_count, B, selected, self.norm_estimate):
                coefficients = self._orthonormalise_next_block(np.arange(index + 1)) @ B
                self._record_corrections(np.arange(self.panel_count), coefficients)
                B = coefficients[-self.block_width :]

        self.B = B
        newest, following = self._get_rows(self.panel_count - 1), self._get_rows(self.panel_count)
        self.H[following, newest], self.H[newest, following] = B, B.conj().T

    @profiling.time_eigenproblem
    def compute_ritz_pairs(self, rule: SelectionRule) -> RitzPairs:
        """Solve H s = θ s. The residual of Q s is the norm of Bⱼ times the last block of s."""
        values, S = self.backend.compute_eigenpairs(self.H[: self.dimension, : self.dimension], self.dimension)
        if self.is_exhausted or self.B is None:
            residuals = np.full(len(values), 0 if self.is_exhausted else np.inf)
        else:
            residuals = np.linalg.norm(self.B @ S[-self.block_width :], axis=0)
        return RitzPairs(values, S, residuals).reorder(rule.argsort(values))

    def compute_ritz_vectors(self, ritz_pairs: RitzPairs, count: int, after_locked: bool) -> Panels:
        """Return the leading Ritz vectors, alone or in the columns after the locked ones. They overwrite the basis."""
        S = self._correct_coordinates(ritz_pairs, count)
        end = self.locked_panel_count + self.panel_count
        if not after_locked:
            return self.backend.rotate_panels(self.basis[self.locked_panel_count : end], S)
        locked_count, first_row = self.locked_count, self.locked_panel_count * self.block_width
        C = np.zeros((first_row + len(S), locked_count + count), S.dtype)
        C[:locked_count, :locked_count], C[first_row:, locked_count:] = np.eye(locked_count), S
        return self.backend.rotate_panels(self.basis[:end], C)

    def restart(self, ritz_pairs: RitzPairs, kept_panel_count: int) -> None:
        """Replace Q with the leading panels of Ritz vectors."""
        Q, kept_count = self.basis[self.locked_panel_count :], kept_panel_count * self.block_width
        S = self._correct_coordinates(ritz_pairs, kept_count)
        coupling = S.conj().T @ self.H[self._get_rows(0, self.panel_count), self._get_rows(self.panel_count)]
        self.backend.rotate_panels(Q[: self.panel_count], S)
        self.backend.assign_panels(Q[kept_panel_count:][:1], Q[self.panel_count :][:1])
        self._reset_projection(np.hstack([np.diag(ritz_pairs.values[:kept_count]), coupling]))

    def get_restarted_state(self) -> tuple[Panels, np.ndarray]:
        """Directly after a restart, return the arguments of `resume`."""
        kept = self.kept_panel_count
        return self.basis[self.locked_panel_count :][: kept + 1], self.H[
            self._get_rows(0, kept), self._get_rows(0, kept + 1)
        ]

    def resume(self, basis: Panels, H: np.ndarray) -> None:
        self.backend.assign_panels(self.basis[self.locked_panel_count :][: len(basis)], basis)
        self.norm_estimate = float(np.abs(H).max())
        self._reset_projection(H)

    def _get_rows(self, panel_index: int, panel_count: int = 1) -> slice:
        """Return the rows of H for these panels of Q."""
        return slice(panel_index * self.block_width, (panel_index + panel_count) * self.block_width)

    @property
    def _orthogonality_tolerance(self) -> float:
        return (BLOCK_ORTHOGONALITY_TOLERANCE if self.estimator else MIN_ERROR_GROWTH) * self.epsilon

    def _describe_step(self, selected: np.ndarray) -> RecurrenceStep:
        offset, newest = self.locked_panel_count, self.panel_count - 1
        follows_restart = newest == self.kept_panel_count
        first_coupled = 0 if follows_restart else newest - 1
        # H already has the whole column except Aⱼ, unless Qⱼ is a random block.
        first_unknown = first_coupled if self.B is None and not follows_restart else newest
        return RecurrenceStep(
            locked_panel_count=offset,
            newest=newest,
            first_coupled=first_coupled,
            first_unknown=first_unknown,
            panel_indices=np.array([*range(offset), *(offset + selected).tolist(), offset + newest + 1]),
            norm_estimate=self.norm_estimate,
            may_normalise=self.free_dimension - self.panel_count * self.block_width >= self.block_width,
            breakdown_ratio=BREAKDOWN_RATIO * self.epsilon,
            min_norm=self.min_column_norm,
            epsilon=self.epsilon,
            orthogonality_tolerance=self._orthogonality_tolerance,
        )

    def _orthonormalise_next_block(
        self, earlier_indices: np.ndarray, negligible_norm: float = 0.0, inner_products: np.ndarray | None = None
    ) -> np.ndarray:
        return orthonormalise(
            self.backend,
            self.basis,
            self.block_width,
            self.rng,
            self.locked_panel_count + self.panel_count,
            earlier_indices,
            negligible_norm=negligible_norm,
            orthogonality_tolerance=self._orthogonality_tolerance,
            inner_products=inner_products,
        )

    def _record_corrections(self, selected: np.ndarray, coefficients: np.ndarray) -> None:
        """`coefficients` has the next block's components along the locked vectors, the selected panels and itself."""
        if len(selected):
            width = self.block_width
            blocks = self.corrections.reshape(-1, width, self.capacity + 1, width)
            components = coefficients[self.locked_panel_count * width : -width]
            blocks[selected, :, self.panel_count - 1] += components.reshape(-1, width, width)

    def _reset_projection(self, H: np.ndarray) -> None:
        """H has the kept Ritz values on its diagonal, followed by their coupling to the next block."""
        row_count, column_count = H.shape
        self.H[:] = self.corrections[:] = 0
        self.H[:row_count, :column_count], self.H[:column_count, :row_count] = H, H.conj().T
        self.panel_count = self.kept_panel_count = row_count // self.block_width
        if self.estimator:
            self.estimator.reset()

    @profiling.time_eigenproblem
    def _correct_coordinates(self, ritz_pairs: RitzPairs, count: int) -> np.ndarray:
        """Return the leading eigenvectors of H + corrections, by first-order perturbation of those of H:

            sᵢ + Σⱼ sⱼ (sⱼᴴ · corrections · sᵢ) / (θᵢ − θⱼ)

        The eigenvectors of H alone have errors as large as Q's loss of orthogonality. Vectors whose values are closer
        than that are left mixed. The coupling that remains between a kept vector and a discarded one is an error in H,
        so it is reported to the orthogonality estimator.
        """
        if not self.estimator:  # Full reorthogonalisation subtracts only rounding errors.
            return ritz_pairs.coordinates[:, :count]
        S, values = np.ascontiguousarray(ritz_pairs.coordinates), ritz_pairs.values
        norm, corrections = np.abs(values).max() or 1, self.corrections[: len(S), : len(S)]
        adjoint, corrected = S.conj().T, np.empty((len(S), count), S.dtype)

        def correct_columns(task_index: int) -> float:
            span = slice(task_index * CORRECTION_TASK_COLUMNS, min((task_index + 1) * CORRECTION_TASK_COLUMNS, count))
            gaps = (values[span] - values[:, None]) / norm
            couplings = adjoint @ (corrections @ S[:, span]) / norm
            angles = couplings * (gaps / (gaps**2 + self.epsilon))
            angles[np.abs(angles) > self.epsilon ** (1 / 3)] = 0  # Angles this large are noise from inexact products.
            corrected[:, span] = S[:, span] + S @ angles
            first_order_error = np.abs(couplings[count:] - angles[count:] * gaps[count:]).max(initial=0)
            second_order_error = np.abs(couplings).max() * np.abs(angles).max()
            return norm * (first_order_error + second_order_error)

        errors = self.backend.map_tasks(correct_columns, ceil_div(count, CORRECTION_TASK_COLUMNS))
        self.estimator.raise_rounding_error(max(errors))
        # Vectors that converged early have no components in the later blocks, and the CPU back end skips zero blocks.
        corrected[np.abs(corrected) < NEGLIGIBLE_COORDINATE * self.epsilon] = 0
        return corrected
