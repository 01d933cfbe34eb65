"""Which outputs count as correct, which peer is the fastest, and which timings are unreliable."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from graphsvd.bench import comparison, measurement_noise, records, runner, workloads
from graphsvd.bench.adapters import SOLVERS
from graphsvd.bench.problem import BenchmarkProblem, SolverOutput
from graphsvd.bench.trial import Trial
from graphsvd.bench.verification import Verification, verify_output
from tests.support import compute_lapack_singular_values, create_matrix_with_spectrum, standardise_columns

TOL = 1e-8
SVD_SOLVERS = [
    name
    for name, adapter in SOLVERS.items()
    if adapter.device == "cpu" and adapter.is_installed and not adapter.finds_eigenvalues
]


@pytest.mark.parametrize(
    ("solver", "center"), [(name, center) for name in SVD_SOLVERS for center in {False, SOLVERS[name].supports_center}]
)
def test_every_svd_adapter_matches_lapack(solver, center):
    A = create_matrix_with_spectrum((400, 300), 0.5 ** np.arange(300.0) + 1e-3 / np.arange(1, 301))
    problem = BenchmarkProblem(A, 4, TOL, center)
    verification = verify_output(problem, SOLVERS[solver].solve(problem, SOLVERS[solver].count_levels(problem) - 1))
    expected = compute_lapack_singular_values(standardise_columns(A, center))[:4]
    np.testing.assert_allclose(verification.values, expected, rtol=1e-4)
    assert verification.max_relative_residual < 1e-2
    assert verification.is_orthogonal


@settings(max_examples=25)
@given(st.integers(0, 19), st.sampled_from(["U", "s", "Vt"]), st.booleans(), st.booleans())
def test_verification_accepts_lapack_and_rejects_an_error_in_any_triplet(index, factor, center, is_complex):
    A = workloads.build_workload(f"{'complex' if is_complex else 'sparse'}:40x30")
    U, s, Vt = np.linalg.svd(standardise_columns(A, center), full_matrices=False)
    problem, output = BenchmarkProblem(A, 20, TOL, center), SolverOutput(U[:, :20], s[:20], Vt[:20])
    assert verify_output(problem, output).meets_tolerance
    {"U": U[0], "s": s, "Vt": Vt[:, 0]}[factor][index] += 1e-6
    assert not verify_output(problem, output).meets_tolerance


@pytest.mark.parametrize("solver", ["svd", "estimator", "sklearn", "propack"])
def test_dense_pca_matches_lapack(solver):
    problem = BenchmarkProblem(workloads.build_workload("dense:600x20") + 1, 3, TOL, center=True)
    verification = verify_output(problem, SOLVERS[solver].solve(problem, 0))
    np.testing.assert_allclose(verification.values, np.linalg.svdvals(problem.A - problem.A.mean(axis=0))[:3])
    assert verification.max_relative_residual < 1e-6


@pytest.mark.parametrize("solver", ["eigsh", "eigen", "graphsvd-eigsh"])
def test_eigensolvers_find_largest_values_of_bipartite_graph(solver):
    problem = BenchmarkProblem(workloads.build_workload("grid:15x17"), 4, TOL)
    output = SOLVERS[solver].solve(problem, 0)
    verification = verify_output(problem, output)
    np.testing.assert_allclose(verification.values, np.linalg.eigvalsh(problem.A.toarray())[::-1][:4])
    assert verification.meets_tolerance
    assert not verify_output(problem, replace(output, s=-output.s)).meets_tolerance


@pytest.mark.parametrize(
    ("name", "solver"),
    [("elements:9x11", "eigsh"), ("laplacian:200", "eigsh"), ("laplacian:200", "eigen"), ("sparse:200x40", "arpack")],
)
def test_smallest_values_match_lapack(name, solver):
    workload = workloads.parse_workload(name)
    A, M = workload.build_matrix(), workload.build_mass_matrix and workload.build_mass_matrix()
    problem = BenchmarkProblem(A, 3, TOL, which="smallest", M=M)
    output = SOLVERS[solver].solve(problem, SOLVERS[solver].count_levels(problem) - 1)
    verification = verify_output(problem, output)
    if output.Vt is None:
        expected = scipy.linalg.eigvalsh(A.toarray(), None if M is None else M.toarray())
    else:
        expected = compute_lapack_singular_values(A)[::-1]
    np.testing.assert_allclose(verification.values[::-1], expected[:3], atol=1e-10)
    assert verification.meets_tolerance and verification.is_orthogonal
    assert verification.max_relative_residual <= TOL
    assert not verify_output(problem, replace(output, s=output.s + 1e-6)).meets_tolerance


@pytest.mark.parametrize(("which", "diagonal"), [("largest", [1, 1, 0.9, 0.5]), ("smallest", [1, 1, 1.1, 2])])
def test_exact_eigenpairs_are_incorrect_if_a_value_is_missed_or_a_vector_is_repeated(which, diagonal):
    diagonal = np.array(diagonal)
    problem = BenchmarkProblem(sp.diags_array(diagonal, format="csr"), 2, TOL, which=which)
    outputs = [SolverOutput(np.eye(4)[:, indices], diagonal[indices]) for indices in ([0, 1], [0, 2], [0, 0])]
    correct, missing, repeated = trials = [Trial("eigsh", 1, 0, [1], verify_output(problem, out)) for out in outputs]
    assert all(trial.verification.meets_tolerance for trial in trials)
    outcomes = [comparison.classify_trial(trial, trials, TOL) for trial in trials]
    assert outcomes == ["correct", "misses values", "not orthogonal"]
    assert comparison.find_fastest_correct_peer([missing, repeated, correct], TOL, "cpu") is correct
    # Vectors that are not orthogonal are no evidence against another trial.
    assert comparison.classify_trial(missing, [missing, repeated], TOL) == "correct"


def create_trial(solver, seconds, residual=TOL, level=0, value=1.0):
    if seconds is None:
        return Trial(solver, 1, level, timeout_seconds=60)
    verification = Verification(np.array([value]), residual, residual <= TOL, True, residual)
    return Trial(solver, 1, level, [seconds], verification, metrics={"other_load": 0, "upload_seconds": 0})


# Each trial is the argument list of `create_trial`.
@pytest.mark.parametrize(
    ("trials", "expected"),
    [
        ([("svd", 1), ("fbpca", 2, 0.1), ("arpack", 5), ("propack", 4)], ("propack", 4)),
        ([("svd", 1), ("arpack", 3, 1e-7), ("propack", 4)], ("arpack", 3)),
        ([("svd", 1), ("arpack", 3, 1e-7), ("arpack", 5, TOL, 1)], ("arpack", 5)),
        ([("svd", 1), ("arpack", 2, TOL, 0, 0.9), ("propack", 4)], ("propack", 4)),
        ([("svd", 1), ("fbpca", 2, 0.1), ("fbpca", 6, 0.01, 1)], ("fbpca", 6)),
        ([("svd", 2), ("arpack", None)], ("arpack", 30)),
        ([("estimator", 1), ("sklearn", 2, 0.1), ("arpack", 9)], ("sklearn", 2)),
        ([("pcafast", 1, 0.1), ("fbpca", 2, 0.1), ("fbpca", 8, TOL, 1)], ("fbpca", 2)),
        ([("svd", 1, 1e-7), ("arpack", 2)], ("arpack", None)),
        ([("svd", 1, TOL, 0, 0.9), ("arpack", 2)], ("arpack", None)),
        ([("svd-cuda", 1), ("arpack", 2), ("cupy-svds", 5)], ("cupy-svds", 5)),
        ([("svd", 1), ("arpack", 5), ("cupy-svds", 2)], ("arpack", 5)),
    ],
)
def test_ratio_uses_fastest_correct_peer(trials, expected):
    trials = [create_trial(*arguments) for arguments in trials]
    [row] = records.create_records(trials, BenchmarkProblem(np.eye(9), 1, TOL), {})["comparisons"]
    assert (row["peer"], row["ratio"]) == expected


@pytest.mark.parametrize(
    ("trials", "expected"),
    [
        ([create_trial("arpack", 1)], False),
        ([create_trial("arpack", 1, 1e-7)], True),
        ([create_trial("arpack", 60, 1e-7)], False),
        ([create_trial("propack", 1), create_trial("arpack", 2, 1e-7)], False),
        ([create_trial("fbpca", 1, 0.1), create_trial("fbpca", 2, 0.09, level=1)], False),
        ([create_trial("fbpca", 1, 0.1), create_trial("fbpca", 2, 0.01, level=1)], True),
        ([Trial("propack", 1, 0, error="the basis is full")], True),
        ([create_trial("arpack", None)], False),
    ],
)
def test_higher_level_runs_only_if_it_could_change_the_comparison(trials, expected):
    assert runner.needs_higher_level(trials, TOL) == expected


@pytest.mark.parametrize(
    ("times", "other_load", "thread_count", "core_count", "expected"),
    [
        ([1, 1.05, 1.1], 0.05, 2, 2, []),
        ([1] * 20 + [9], 0, 2, 2, []),
        ([1, 1, 1.5], 0, 2, 2, ["its runs spread by 50%"]),
        ([1], 0.5, 1024, 1024, ["other processes kept 0.5 cores busy"]),
        ([1], 0, 4, 2, ["more threads than the 2 usable cores"]),
    ],
)
def test_unreliable_timings_get_warnings(times, other_load, thread_count, core_count, expected):
    assert measurement_noise.list_warnings(times, other_load, thread_count, core_count) == expected


def test_load_meter_detects_another_process():
    meter = measurement_noise.LoadMeter()
    subprocess.run([sys.executable, "-Sc", "import time\nwhile time.process_time() < 0.3: pass"], check=True)
    assert meter.measure_load() > measurement_noise.MAX_OTHER_LOAD / 2
