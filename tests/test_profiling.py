import numpy as np
import pytest

import graphsvd
from graphsvd import profiling
from graphsvd.backends.cpu.runtime import copying, threads
from graphsvd.profiling import Launch, Profile
from tests.support import create_random_sparse


@pytest.mark.parametrize(
    ("launch", "expected_seconds"),
    [(Launch(8, 64, 64), 0.5), (Launch(8, 20, 64), 0.8), (Launch(8, 64, 4), 2), (Launch(8, 1, 64), 8)],
    ids=["even", "uneven", "thread limit", "single task"],
)
def test_speedup_bound_divides_launches_and_keeps_serial_time(launch, expected_seconds):
    assert Profile(launches=[launch]).compute_speedup_bound(16, 10) == pytest.approx(10 / (2 + expected_seconds))


def test_only_work_without_gil_is_recorded_as_launch():
    source = np.zeros(40 * copying.TASK_ITEMS)

    def copy_source(_=None):
        copying.copy_array(source, np.empty_like(source))

    with threads.limit_threads(1):
        with profiling.record_profile() as profile:
            threads.map_tasks(abs, 5)
            threads.map_tasks(copy_source, 3, releases_gil=True)
            copy_source()
        copy_source()
    assert [(launch.task_count, launch.thread_limit) for launch in profile.launches] == [(3, 3), (40, 20)]
    assert all(launch.seconds > 0 for launch in profile.launches)


def test_launches_of_compiled_code_are_recorded():
    with profiling.record_profile() as profile:
        graphsvd.svd(create_random_sparse((9000, 7000)), 3, tol=1e-2, threads=1)
    assert profile.calls["parallel"] == len(profile.launches) > 2 * profile.calls["gather"] > 0
