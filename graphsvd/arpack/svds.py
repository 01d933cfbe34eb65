"""`svds`: SciPy's signature and conventions on the block solver."""

from functools import partial
from typing import Any

from graphsvd.api import drop_in
from graphsvd.api.factorize import DEFAULT_SMALLEST_MAX_PRODUCTS, factorize, factorize_smallest
from graphsvd.api.solving import create_solver_options
from graphsvd.arpack import conventions
from graphsvd.arpack.conventions import check_choice, convert_integral
from graphsvd.errors import InputError
from graphsvd.inputs import arguments


def svds(
    A: Any,
    k: int = 6,
    ncv: int | None = None,
    tol: float = 0,
    which: str = "LM",
    v0: Any = None,
    maxiter: int | None = None,
    return_singular_vectors: bool | str = True,
    solver: str = "arpack",
    rng: Any = None,
    options: Any = None,
    *,
    random_state: Any = None,
) -> Any:
    """Return u, s and vh, with s ascending, as `scipy.sparse.linalg.svds` does.

    Args:
        A: anything that `graphsvd.svd` takes.
        k: from 1 to min(A.shape).
        ncv: validated, but the block solver chooses the size of its basis.
        tol: residuals are at most tol² · σ. 0 is machine precision.
        which: "LM" for the largest values, or "SM" for the smallest.
        v0: seeds the random start, in place of `rng`.
        maxiter: raise an error after the work of about this many restarts.
        return_singular_vectors: False returns s alone. "u" and "vh" return None for the other side.
        solver: determines only the length of `v0`. Every name runs the block solver.
        rng: an integer, a Generator or a RandomState. None is seed 0.
        options: unused, as in SciPy.
        random_state: the older name of `rng`.
    """
    solver = check_choice("solver", str(solver).lower(), ("arpack", "lobpcg", "propack"))
    which = check_choice("which", str(which).upper(), ("LM", "SM"))
    vectors = check_choice("return_singular_vectors", return_singular_vectors, (True, False, "u", "vh"))
    if rng is not None and random_state is not None:
        raise InputError("rng and random_state are one option: pass only one of them")
    generator = drop_in.create_generator(random_state if rng is None else rng)
    relative_residual = drop_in.convert_tolerance(tol, squared=True)

    source = conventions.resolve_host_input(A, "svd")
    k, short_length = arguments.check_rank(convert_integral(k), source.shape), min(source.shape)
    if ncv is not None and solver == "arpack":
        reason = ", between k and the matrix's short side"
        arguments.check_integer("ncv", convert_integral(ncv), k + 1, short_length - 1, reason)
    if v0 is not None:
        generator = conventions.create_generator_from_vector(
            v0, source.shape[0] if solver == "propack" else short_length
        )
    max_products = conventions.convert_iteration_limit(maxiter, k, source, products_per_step=2)

    with arguments.configure_threads(None), conventions.convert_convergence_errors():
        if which == "LM":
            solver_options = create_solver_options(relative_residual, max_products, generator)
            U, s, Vt = drop_in.solve_to_best_accuracy(partial(factorize, source, k), solver_options)
            U, s, Vt = U[:, ::-1], s[::-1], Vt[::-1]
        else:
            solver_options = create_solver_options(
                relative_residual, max_products or DEFAULT_SMALLEST_MAX_PRODUCTS, generator
            )
            U, s, Vt = drop_in.solve_to_best_accuracy(
                lambda options, start=None: factorize_smallest(source, k, options), solver_options
            )
    return (None if vectors == "vh" else U, s, None if vectors == "u" else Vt) if vectors else s
