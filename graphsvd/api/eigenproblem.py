"""`Eigenproblem` chooses the solver for A v = λ M v, from the form of its matrices and the requested eigenvalues."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import scipy.linalg

from graphsvd import dtypes
from graphsvd.api import condensation, hermitian_input, solving
from graphsvd.backends.cpu.backend import CPU_BACKEND
from graphsvd.errors import InputError
from graphsvd.inputs.devices import DeviceSource
from graphsvd.inputs.sources import Source
from graphsvd.results.eigen_result import EigenResult
from graphsvd.solvers import eigenvalues, plan, smallest_singular_values
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.conjugate_gradient import compute_column_norms
from graphsvd.solvers.options import SolverOptions
from graphsvd.solvers.pencils import extremes, linear_systems, shift_invert
from graphsvd.solvers.pencils.linear_systems import BlockFunction
from graphsvd.solvers.pencils.mass import Definiteness
from graphsvd.solvers.pencils.penalties import PenaltyReport
from graphsvd.solvers.pencils.pencil import Pencil
from graphsvd.solvers.selection import SelectionRule
from graphsvd.solvers.solution import Solution

MAX_SMALL_DEVICE_SIZE = 256  # LAPACK solves a GPU's matrix of this size on the host in any case.
# An iteration on the small end takes about this many steps, plus this many for each edge of the graph's diameter.
BASE_STEP_COUNT, STEPS_PER_EDGE = 60, 15
MIN_SPAN_SINGULAR_VALUE = 1e-3  # A weaker direction in the span of left and right singular vectors is their error.


@dataclass(frozen=True, eq=False)
class Eigenproblem:
    """A and M are validated as Hermitian, and M is on the host. An M of None is the identity."""

    A: Source
    M: Source | None = None
    shifted_inverse: BlockFunction | None = None  # The user's product with (A − sigma · M)⁻¹.
    mass_inverse: BlockFunction | None = None  # The user's product with M⁻¹.
    mass_name: str = "M"  # The name of M in error messages.

    def solve_extreme(
        self, k: int, rule: SelectionRule, options: SolverOptions, start: EigenResult | None = None
    ) -> Solution:
        """Return the k pairs that `rule` selects."""
        if self._mass_diagonal is not None:
            return self._solve_scaled(lambda problem, options: problem.solve_extreme(k, rule, options), options)
        if self.M is not None:
            may_factorize = rule is SelectionRule.SMALLEST and self.mass_inverse is None
            pencil = self._create_pencil("an M that is not a positive diagonal matrix", may_factorize)
            if may_factorize and pencil.fits_factorization:
                return extremes.compute_smallest_by_factorization(pencil, k, options)
            return extremes.compute_by_mass_solves(pencil, k, rule, options, self.mass_inverse)
        initial_vectors = None
        if start is not None:
            initial_vectors = solving.convert_initial_vectors(start.vectors, self.A.shape[0], self.A)
        iterate = partial(eigenvalues.compute_eigenpairs, self.A, k, rule, options, initial_vectors)
        if rule is not SelectionRule.SMALLEST:
            return condensation.correct_values_after_penalties(self.A, iterate(), rule, options)
        return self._solve_with_penalties(k, options, iterate) if self._penalties.has_penalties else iterate()

    def solve_near_shift(
        self, k: int, sigma: float, rule: SelectionRule, options: SolverOptions, value_offset: float = 0.0
    ) -> Solution:
        """Return the k pairs that `rule` selects by 1 / (λ − sigma) + `value_offset`."""
        pencil = self._create_pencil("sigma", needs_entries=self.shifted_inverse is None)
        return shift_invert.compute_eigenpairs(pencil, k, sigma, rule, options, self.shifted_inverse, value_offset)

    def solve_smallest_magnitude(self, k: int, options: SolverOptions) -> Solution:
        """Return the k pairs of smallest |λ|. An iteration gives way to a factorization once it has cost as much."""
        if self._mass_diagonal is not None:
            return self._solve_scaled(lambda problem, options: problem.solve_smallest_magnitude(k, options), options)
        max_products = self._estimate_factorization_products(k)
        if max_products > 0:
            limited_options = replace(options, max_products=round(min(max_products, options.max_products)))
            solution = self._iterate_smallest_magnitude(k, limited_options)
            if solution.converged or max_products >= options.max_products:
                return solution
        return self.solve_near_shift(k, 0.0, SelectionRule.MAGNITUDE, options)

    @cached_property
    def _mass_diagonal(self) -> np.ndarray | None:
        is_real = self.M is not None and (self.M.dtype.kind != "c" or self.A.dtype.kind == "c")
        return hermitian_input.find_positive_diagonal(self.M) if self.M is not None and is_real else None

    @cached_property
    def _penalties(self) -> PenaltyReport:
        backend = self.A.backend

        def multiply(X: np.ndarray) -> np.ndarray:
            return backend.copy_to_host(hermitian_input.multiply_columns(self.A, backend.copy_from_host(X)))

        with np.errstate(over="ignore", invalid="ignore"):  # The solver reports entries that are not finite.
            return PenaltyReport.from_products(multiply, self.A.shape[0], self.A.dtype)

    def _create_pencil(self, cause: str, needs_entries: bool) -> Pencil:
        """`cause` names what needs the host, for the error message."""
        if isinstance(self.A, DeviceSource):
            raise InputError(f"{cause} needs a factorization on the host. Pass host matrices, and omit device='cuda'")
        A = hermitian_input.convert_to_host_matrix(self.A, needs_entries)
        if self.M is None:
            return Pencil(self.A.backend, A, None, self.A.dtype)
        M = hermitian_input.convert_to_host_matrix(self.M, self.mass_inverse is None)
        dtype = np.result_type(self.A.dtype, np.complex64) if self.M.dtype.kind == "c" else self.A.dtype
        pencil = Pencil(self.A.backend, A, M, dtype)
        if pencil.mass_definiteness is Definiteness.INDEFINITE:
            raise InputError(f"{self.mass_name} must be positive definite, but it has a negative eigenvalue")
        return pencil

    def _solve_scaled(
        self, solve: Callable[["Eigenproblem", SolverOptions], Solution], options: SolverOptions
    ) -> Solution:
        """For a diagonal M, solve D A D y = λ y with D = M^(−1/2). Then v = D y."""
        A, diagonal = self.A, self._mass_diagonal
        assert diagonal is not None
        mass_scale = diagonal.max()
        gains = np.sqrt(mass_scale / diagonal)
        # Converting a residual back multiplies it by up to the ratio of two gains.
        tol = Accuracy.from_dtype(A.dtype, options.tol).tol / gains.max()
        scaled = solve(Eigenproblem(hermitian_input.scale_symmetrically(A, gains)), replace(options, tol=tol))

        upload = A.backend.copy_from_host
        values = dtypes.round_to_dtype(scaled.values * scaled.scale_factor / mass_scale, A.dtype)
        V = (scaled.V * upload(diagonal[:, None] ** -0.5)).astype(A.dtype, order="F")
        X = V.astype(dtypes.get_double_dtype(A.dtype), order="C")
        errors = hermitian_input.multiply_columns(A, X) - X * upload(diagonal[:, None]) * upload(values)
        # The errors are divided by their expected size, so that their squares stay in range.
        error_scale = float(scaled.residuals.max() or 1) * scaled.scale_factor / math.sqrt(mass_scale)
        residuals = error_scale * A.backend.copy_to_host(compute_column_norms(errors / error_scale))
        return replace(scaled, values=values, V=V, residuals=residuals, scale_factor=1.0)

    def _solve_with_penalties(self, k: int, options: SolverOptions, iterate: Callable[[], Solution]) -> Solution:
        """Return the smallest pairs of a matrix on which `iterate` is likely to stall or to lose them to rounding."""
        A, backend = self.A, self.A.backend
        is_large_on_device = isinstance(A, DeviceSource) and A.shape[0] > MAX_SMALL_DEVICE_SIZE
        matrix = None if is_large_on_device else hermitian_input.convert_to_host_matrix(A, needs_entries=True)
        can_factorize = matrix is not None and linear_systems.fits_in_memory(backend, matrix)
        if not can_factorize or plan.choose_eigen_method(A, k, options.max_products) is plan.Method.DIRECT:
            solution = iterate()
            if self._penalties.is_harmless(solution, can_factorize) and (solution.converged or not can_factorize):
                return solution
        if not can_factorize:
            ratio = self._penalties.rows.largest / self._penalties.rows.typical
            raise InputError(
                f"diagonal entries of {ratio:.0e} times a typical row hide the smallest eigenvalues, and a "
                "factorization needs the matrix's entries and enough memory on the host. Remove those rows and columns"
            )
        solution = extremes.compute_smallest_by_factorization(Pencil(CPU_BACKEND, matrix, None, A.dtype), k, options)
        return replace(solution, V=backend.copy_from_host(solution.V))

    def _estimate_factorization_products(self, k: int) -> float:
        """Return how many products cost as much as shift-invert: 0 if it is faster, and infinity if impossible."""
        A, backend, size = self.A, self.A.backend, self.A.shape[0]
        sources = [source for source in (A, self.M) if source is not None]
        if size > hermitian_input.MAX_DENSIFIED_OPERATOR and not all(map(hermitian_input.has_entries, sources)):
            return math.inf
        cost = linear_systems.estimate_factorization_cost(backend, hermitian_input.convert_to_host_matrix(A))
        if cost.byte_count > backend.get_memory_limit():
            return math.inf
        if self.M is not None or self._penalties.has_penalties:
            return 0
        step_seconds = backend.cost_model.estimate_product_seconds(A.shape, A.nnz)
        step_seconds += backend.cost_model.estimate_orthogonalisation_seconds(size, 2 * k)
        step_count = cost.seconds / step_seconds
        is_faster = step_count < BASE_STEP_COUNT + k + STEPS_PER_EDGE * cost.diameter
        return 0 if is_faster else step_count * backend.get_block_width(A.dtype, k)

    def _iterate_smallest_magnitude(self, k: int, options: SolverOptions) -> Solution:
        """Try the end of the spectrum that is nearer to 0, which suffices for a semidefinite A."""
        rule = SelectionRule.LARGEST if self._penalties.is_negative else SelectionRule.SMALLEST
        solution = self.solve_extreme(k, rule, options)
        values = -rule.compute_priorities(solution.values)
        floor = Accuracy.from_dtype(self.A.dtype).floor * self._penalties.rows.largest / solution.scale_factor
        if self.M is not None:
            floor *= float(np.median(compute_column_norms(solution.V))) ** 2  # This converts it to units of λ.
        if values[0] + values[-1] >= -2 * floor:  # Every other eigenvalue then has a larger magnitude.
            return solution
        if self.M is not None:
            raise InputError("which='SM' needs a factorization for an indefinite A with M. Pass sigma=0 and OPinv")
        return self._solve_by_singular_values(k, options)

    def _solve_by_singular_values(self, k: int, options: SolverOptions) -> Solution:
        """The smallest |λ| are the smallest singular values. For each triplet, u ± v is an eigenvector or zero."""
        triplets = smallest_singular_values.compute_by_iteration(self.A, k, options)
        assert triplets.U is not None
        pencil = self._create_pencil("which='SM'", needs_entries=False)
        vectors = np.hstack([triplets.V, triplets.U]).astype(pencil.dtype)
        basis, weights, _ = scipy.linalg.svd(vectors, full_matrices=False)
        pairs = pencil.apply_rayleigh_ritz(basis[:, weights > MIN_SPAN_SINGULAR_VALUE])
        selected = np.argsort(np.abs(pairs.values), kind="stable")[:k]
        return pencil.create_solution(
            pairs.values[selected],
            pairs.V[:, selected],
            options.tol or None,
            triplets.product_count,
            triplets.converged,
        )
