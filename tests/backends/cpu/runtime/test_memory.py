import numpy as np
import pytest

from graphsvd.backends.cpu.runtime import memory


@pytest.mark.parametrize("has_other_view", [False, True])
def test_truncation_frees_memory_only_without_other_views(has_other_view):
    holder = [memory.allocate_aligned((10, 50_000), float)]
    holder[0][:] = np.arange(10)[:, None]
    tail = holder[0][9] if has_other_view else np.full(3, 9)
    truncated = memory.truncate_buffer(holder, 2)
    assert (truncated == [[0], [1]]).all() and (tail == 9).all()
    assert truncated.base.nbytes // truncated[0].nbytes == (10 if has_other_view else 2)
