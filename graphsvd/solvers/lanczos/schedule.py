"""When to check convergence. A check solves the eigenproblem of H, which can cost as much as several steps."""

import math

from graphsvd.arithmetic import ceil_div

# A start that is nearly orthogonal to an isolated large eigenvector shows small residuals at first, so the first check
# waits this many steps longer than the dimension requires.
MIN_EXTRA_STEPS = 3
FIRST_DELAY_CHECKS = 4  # Few runs end that early, so the first check also waits as long as this many checks take.
MAX_COST_DELAY = 10  # A costly check is delayed by at most this many steps, since H and the cost grow meanwhile.
MAX_LOG_RATE = 3.0  # The largest decrease of log(residual) in one step that is seen late in a run.
RATE_ACCELERATION = 1.6  # Convergence is superlinear, so the next steps gain this much more than the last ones did.


class CheckSchedule:
    def __init__(self, requested_count: int, block_width: int, check_steps: float) -> None:
        """`check_steps` is the smallest cost of a check, in Lanczos steps."""
        # A Krylov space holds n converged vectors only once its dimension is about 1.5 n.
        earliest_step = ceil_div(3 * requested_count, 2 * block_width) + MIN_EXTRA_STEPS
        self.next_check_step = earliest_step + min(round(FIRST_DELAY_CHECKS * check_steps), MAX_COST_DELAY)
        self.step_count = 0
        self.previous_check_step, self.previous_residual_ratio = 0, math.inf

    def count_step(self) -> bool:
        """Count a step, and return whether a check follows it."""
        self.step_count += 1
        return self.step_count >= self.next_check_step

    def plan_next_check(self, residual_ratio: float, check_steps: float, steps_until_restart: int) -> None:
        """Schedule the next check, after one that found the residuals `residual_ratio` times too large."""
        log_rate = MAX_LOG_RATE
        if residual_ratio < self.previous_residual_ratio < math.inf:
            log_reduction = math.log(self.previous_residual_ratio / residual_ratio)
            log_rate = min(log_rate, RATE_ACCELERATION * log_reduction / (self.step_count - self.previous_check_step))
        expected_steps, cost = math.log(residual_ratio) / log_rate, round(check_steps)

        # An early rate predicts the later ones poorly, so the delay is limited to about a third of the steps so far.
        max_delay = self.step_count / 3 + min(3 * cost, MAX_COST_DELAY)
        delay = max(1, math.ceil(min(expected_steps, max_delay)), cost)
        if delay < steps_until_restart <= min(expected_steps, delay + 3 * cost):  # A restart includes a check anyway.
            delay = steps_until_restart
        self.next_check_step = self.step_count + delay
        self.previous_check_step, self.previous_residual_ratio = self.step_count, residual_ratio
