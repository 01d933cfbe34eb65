"""Choose a predictor's damping, shrinkage, rank and priors on a validation split, and fit it."""

from typing import NamedTuple

import numpy as np

from graphsvd.api.factorize import svd
from graphsvd.interface.indexing import COLUMNS, ROWS
from graphsvd.ratings.biases import DAMPINGS, tune_damping
from graphsvd.ratings.completion import Completion
from graphsvd.ratings.fold_in import Regularisation
from graphsvd.ratings.holdout import Split
from graphsvd.ratings.priors import DEGREE_FEATURE_COUNT, FactorPrior, compute_priors
from graphsvd.ratings.progress import StageReporter
from graphsvd.ratings.soft_impute import MAX_SHRINKAGE, SoftImpute
from graphsvd.ratings.table import InteractionTable

# A rank is tried only if the previous one was fully used, and kept only if it lowers the RMSE by MIN_RELATIVE_GAIN.
RANKS = (32, 64, 128)
MIN_RELATIVE_GAIN = 1e-3
# The regularisation path has the shrinkages σ₁ · PATH_RATIO ** step. The RMSE is nearly flat over one step, and the
# last step reaches σ₁ / 100, which only noiseless ratings need.
PATH_RATIO, LAST_PATH_STEP = 0.75, 16
# With priors, factors stay nonzero above σ₁, so the path starts earlier.
FIRST_PATH_STEP, FIRST_PATH_STEP_WITH_PRIORS = 1, -1
# The path ends after this many consecutive shrinkages that do not improve the RMSE.
MAX_STAGNANT_STEPS = 2
# These bound the relative decrease of the objective in the last sweep. The RMSE has converged by then.
TUNING_TOLERANCE, FINAL_TOLERANCE = 3e-4, 1e-4


class CompletionSetting(NamedTuple):
    """`shrinkage` is in the unit of the ratings, and is infinite if the biases alone do best."""

    damping_index: int
    shrinkage: float
    k: int
    use_priors: bool


class CompletionFit(NamedTuple):
    model: Completion
    regularisation: Regularisation


class _Trial(NamedTuple):
    rmse: float
    setting: CompletionSetting
    model: Completion


def fit_completion(
    ratings: InteractionTable, setting: CompletionSetting, initial: Completion, rng: np.random.Generator
) -> CompletionFit:
    """Fit the biases, then the factors, starting from those of `initial`."""
    model, R = Completion.fit_biases(ratings, setting.damping_index)
    item_codes, coefficients = np.empty((R.shape[1], 0)), np.empty((DEGREE_FEATURE_COUNT, 0))
    if setting.shrinkage < model.scale_factor * MAX_SHRINKAGE:  # Otherwise every factor is zero.
        gain = np.float32(np.sqrt(initial.scale_factor / model.scale_factor) if initial.rank else 1)
        user_prior, item_prior = _create_priors(ratings, setting.use_priors, rng)
        solver = SoftImpute(R, [user_prior.basis, item_prior.basis], rng)
        solver.set_factors([initial.user_factors * gain, initial.item_factors * gain])
        model = model.replace_factors(*solver.solve(setting.shrinkage / model.scale_factor, setting.k, FINAL_TOLERANCE))
        item_codes, coefficients = user_prior.codes, user_prior.compute_coefficients(model.user_factors)
    user_damping, item_damping = (float(DAMPINGS[setting.damping_index, axis]) for axis in (ROWS, COLUMNS))
    shrinkage = setting.shrinkage if setting.shrinkage < np.inf else None
    return CompletionFit(model, Regularisation(shrinkage, user_damping, item_damping, item_codes, coefficients))


def tune_completion(
    split: Split, k: int | None, shrinkage: float | None, rng: np.random.Generator, report_stage: StageReporter
) -> tuple[CompletionSetting, Completion]:
    """Return the setting with the least validation RMSE, and its model. A given `k` or `shrinkage` is kept."""
    report_stage("choosing the damping of the biases")
    damping_index, ranks = tune_damping(split), [k] if k else RANKS
    bias_model, R = Completion.fit_biases(split.train, damping_index)
    largest_singular_value = bias_model.scale_factor * float(svd(R, 1, tol=1e-2, seed=rng).s[0])
    bias_setting = CompletionSetting(damping_index, np.inf, ranks[0], False)
    bias_trial = _Trial(bias_model.compute_rmse(split.held_out), bias_setting, bias_model)

    def create_path(use_priors: bool) -> list[float]:
        steps = range(FIRST_PATH_STEP_WITH_PRIORS if use_priors else FIRST_PATH_STEP, LAST_PATH_STEP + 1)
        return [largest_singular_value * PATH_RATIO**step for step in steps if largest_singular_value]

    def run_trial(solver: SoftImpute, weight: float, rank: int, use_priors: bool) -> _Trial:
        """Each solve is warm-started from the solver's previous one."""
        report_stage(f"trying shrinkage {weight:.3g}, k up to {rank}")
        model = bias_model.replace_factors(*solver.solve(weight / bias_model.scale_factor, rank, TUNING_TOLERANCE))
        setting = CompletionSetting(damping_index, weight, rank, use_priors)
        return _Trial(model.compute_rmse(split.held_out), setting, model)

    def follow_path(solver: SoftImpute, path: list[float], rank: int, use_priors: bool, best: _Trial) -> _Trial:
        stagnant_count = 0
        for weight in path:
            trial = run_trial(solver, weight, rank, use_priors)
            best, stagnant_count = (trial, 0) if trial.rmse < best.rmse else (best, stagnant_count + 1)
            if stagnant_count == MAX_STAGNANT_STEPS:
                break
        return best

    def tune_first_rank(use_priors: bool) -> tuple[_Trial, SoftImpute]:
        solver = SoftImpute(R, [prior.basis for prior in _create_priors(split.train, use_priors, rng)], rng)
        if not shrinkage:
            return follow_path(solver, create_path(use_priors), ranks[0], use_priors, bias_trial), solver
        for weight in create_path(use_priors):  # From a cold start, a small shrinkage stalls in an overfitted state.
            if weight > shrinkage:
                run_trial(solver, weight, ranks[0], use_priors)
        return run_trial(solver, shrinkage, ranks[0], use_priors), solver

    best, solver = min(map(tune_first_rank, (False, True)), key=lambda outcome: outcome[0].rmse)
    use_priors = best.setting.use_priors
    for rank in ranks[1:]:
        if best.model.rank < best.setting.k:
            break
        solver.set_factors([best.model.user_factors, best.model.item_factors])
        remaining_path = [weight for weight in create_path(use_priors) if weight <= best.setting.shrinkage]
        trial = follow_path(solver, [shrinkage] if shrinkage else remaining_path, rank, use_priors, best)
        if trial.rmse >= (1 - MIN_RELATIVE_GAIN) * best.rmse:
            break
        best = trial
    return best.setting, best.model


def _create_priors(
    ratings: InteractionTable, use_priors: bool, rng: np.random.Generator
) -> tuple[FactorPrior, FactorPrior]:
    if use_priors:
        return compute_priors(ratings.create_matrix(1), rng)
    user_count, item_count = ratings.matrix.shape
    return FactorPrior.create_zero_prior(user_count, item_count), FactorPrior.create_zero_prior(item_count, user_count)
