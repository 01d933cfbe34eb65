"""`Backend.propagate_overlaps` as one compiled call, since it runs on a single thread in every Lanczos step."""

from functools import cache
from typing import Any

import numpy as np

from graphsvd.backends.cpu.runtime.jit import control_kernel, inline_kernel
from graphsvd.backends.cpu.runtime.simd import (
    add_scaled,
    conjugate,
    create_zero_vector,
    load_scalar,
    load_vector,
    store_vector,
)
from graphsvd.interface.recurrence import OverlapBounds, OverlapState, OverlapStep


@inline_kernel
def _find_max_magnitude(matrix: Any, first_row: int, end_row: int) -> float:
    max_square = 0.0
    for i in range(first_row * matrix.shape[1], end_row * matrix.shape[1]):
        entry = load_scalar(matrix, i)
        max_square = max(max_square, entry.real * entry.real + entry.imag * entry.imag)
    return np.sqrt(max_square)


@cache
def _create_kernel(width: int) -> Any:
    @control_kernel
    def propagate(state: Any, step: Any) -> tuple[float, float, float, float]:
        H, newest, previous, image = state
        kept, inverse, noise, rounding_error, reorthogonalised, panel_bounds = step
        panel_count, zero = len(panel_bounds), create_zero_vector(H, width)
        end = panel_count * width
        start, previous_start = end - width, max(0, end - 2 * width)  # The first rows of Qⱼ and of Qⱼ₋₁.

        stride = len(H) // width  # Row i of H's block column for Qⱼ is vector i · stride + panel_count − 1.

        for i in range(start, end):
            for j in range(start, i + 1):
                rounding_error = max(rounding_error, abs(H[i, j] - conjugate(H[j, i])))

        for row in range(end):
            total = load_vector(image, row, zero) if row < start else zero
            total = add_scaled(total, rounding_error, load_vector(noise, row, zero))
            for j in range(width if start else 0):
                coupling = load_vector(H, (previous_start + j) * stride + panel_count - 1, zero)
                if row < start:
                    diagonal_row = load_vector(H, (start + j) * stride + panel_count - 1, zero)
                    total = add_scaled(total, -newest[row, j], diagonal_row)
                    total = add_scaled(total, -previous[row, j], coupling)
                else:
                    total = add_scaled(total, -conjugate(newest[previous_start + j, row - start]), coupling)
            store_vector(image, row, total)
            total = zero
            for j in range(width):
                total = add_scaled(total, image[row, j], load_vector(inverse, j, zero))
            store_vector(previous, row, total)
        for panel in reorthogonalised:
            for row in range(panel * width, (panel + 1) * width):
                store_vector(previous, row, zero)

        # H is block tridiagonal, except that the kept Ritz values are diagonal and all coupled to the panel after them.
        max_image = 0.0
        for panel in range(panel_count):
            first_panel = kept if panel < kept else 0 if panel == kept else panel - 1
            end_panel = kept + 1 if panel < kept else min(panel + 2, panel_count)
            for row in range(panel * width, (panel + 1) * width):
                total = add_scaled(zero, H[row, row], load_vector(previous, row, zero)) if panel < kept else zero
                for column in range(first_panel * width, end_panel * width):
                    total = add_scaled(total, H[row, column], load_vector(previous, column, zero))
                store_vector(image, row, total)
            panel_bounds[panel] = _find_max_magnitude(image, panel * width, (panel + 1) * width)
            max_image = max(max_image, panel_bounds[panel])
        max_overlap, amplification = (
            _find_max_magnitude(previous, 0, end),
            _find_max_magnitude(inverse, 0, len(inverse)),
        )
        return max_image, max_overlap, amplification, rounding_error

    return propagate


def propagate_overlaps(state: OverlapState, step: OverlapStep) -> OverlapBounds:
    return OverlapBounds(*_create_kernel(len(step.inverse))(state, step))
