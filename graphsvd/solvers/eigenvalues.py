"""Eigenpairs of a Hermitian matrix, by the planned method."""

from graphsvd.interface.indexing import COLUMNS, Array
from graphsvd.solvers import direct, plan, sizes
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.lanczos.driver import LanczosDriver, create_tall_operator
from graphsvd.solvers.options import MatrixSource, SolverOptions
from graphsvd.solvers.plan import Method
from graphsvd.solvers.problems.hermitian import HermitianProblem
from graphsvd.solvers.selection import SelectionRule
from graphsvd.solvers.solution import Solution


def compute_eigenpairs(
    A: MatrixSource, k: int, rule: SelectionRule, options: SolverOptions, initial_vectors: Array | None = None
) -> Solution:
    accuracy = Accuracy.from_dtype(A.dtype, options.tol)
    if plan.choose_eigen_method(A, k, options.max_products) is Method.DIRECT:
        matrix = A.backend.create_dense_matrix(A.to_array(), center=False, scale=False)
        solution = direct.compute_eigenpairs(matrix, k, rule, accuracy)
        if solution.converged:
            return solution
        initial_vectors = solution.V

    A.require_memory(
        lambda shape: sizes.estimate_lanczos_bytes(A.backend, shape, (A.shape[0], 0), k, A.dtype), (k, k), f"k = {k}"
    )
    operator = A.create_hermitian_operator(k)
    tall = create_tall_operator(operator, k, options)
    driver = LanczosDriver(HermitianProblem(tall, accuracy, rule), options)
    if initial_vectors is not None:
        driver.start_from(tall.pack_columns(COLUMNS, initial_vectors[:, :k]), min(k, initial_vectors.shape[1]), k)
    pairs, converged = driver.solve(k)
    V = tall.unpack_columns(COLUMNS, pairs.V, k)
    return Solution(pairs.values, V, None, pairs.residuals, tall.product_count, converged, operator.scale_factor)
