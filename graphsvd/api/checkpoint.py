"""Save a long solve at its restarts, and resume it after an interruption.

A checkpoint holds plain columns in the user's row order, and a fingerprint of the matrix that tolerates rounding
errors. So a solve can resume on another machine or on another back end.
"""

import time
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from graphsvd import dtypes
from graphsvd.api import checkpoint_migration
from graphsvd.errors import InputError
from graphsvd.interface.indexing import COLUMNS, ROWS, Panels
from graphsvd.solvers.lanczos.chebyshev import ChebyshevFilter
from graphsvd.solvers.lanczos.driver import DriverState
from graphsvd.solvers.lanczos.restarted import RestartState
from graphsvd.solvers.tall import TallOperator
from graphsvd.storage import archive, atomic

SAVE_INTERVAL_FACTOR = 10  # The time between two saves is at least this many times the duration of the last save.
FINGERPRINT_COLUMNS = 3
FINGERPRINT_TOLERANCE = 1000  # In units of ε times the fingerprint's largest entry.
REMEDY = "Delete it or pass a different path."


class Checkpoint:
    """The `CheckpointStore` of one file. `identity` holds the options that a resumed solve must share."""

    def __init__(self, path: atomic.PathLike, identity: Mapping[str, Any]) -> None:
        self.path, self.next_save_time = Path(path), 0.0
        self.options = ", ".join(f"{name}={value}" for name, value in identity.items())
        self.saved: archive.Archive | None = None
        if self.path.exists():
            kind, self.saved = archive.load_archive(path)
            if kind != "checkpoint":
                raise InputError(f"checkpoint='{path}' holds a {kind}, not a checkpoint. Pass a different path.")
            if self.saved["options"] != self.options:
                raise InputError(
                    f"checkpoint='{path}' was saved with other options ({self.saved['options']}). {REMEDY}"
                )

    @property
    def block_width(self) -> int | None:
        if self.saved is None:
            return None
        return self.saved["block_width"] if self.saved["version"] >= 3 else self.saved["basis"].shape[2]

    def load_state(self, A: TallOperator) -> DriverState | None:
        self.A, self.fingerprint = A, _compute_fingerprint(A)
        saved, self.saved = self.saved, None
        if saved is None:
            return None
        if saved["version"] < 3:
            state = checkpoint_migration.convert_state(saved, A)
        else:
            state = self._convert_state(saved) if self._is_same_matrix(saved) else None
        if state is None:
            raise InputError(f"checkpoint='{self.path}' was saved for a different matrix. {REMEDY}")
        return state

    def offer_state(self, state: DriverState) -> None:
        start_time, A, restart = time.monotonic(), self.A, state.restart
        if restart is None or start_time < self.next_save_time:
            return
        values = {
            "options": self.options,
            "shape": np.array(A.operator.user_shape),
            "scale_factor": A.operator.scale_factor,
            "fingerprint": self.fingerprint,
            "axis": A.short_axis,
            "block_length": A.short_length,
            "block_width": A.block_width,
            "k": state.k,
            "products": state.product_count,
            "norm": state.norm_estimate,
            "locked": self._copy_columns(state.vectors)[:, : state.vector_count],
            "basis": self._copy_columns(restart.basis),
            "H": restart.H,
            "capacity": restart.capacity,
            "polynomial": np.array(astuple(restart.polynomial)),
        }
        archive.save_archive(self.path, "checkpoint", values)
        self.next_save_time = start_time + SAVE_INTERVAL_FACTOR * (time.monotonic() - start_time)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def _is_same_matrix(self, saved: archive.Archive) -> bool:
        operator = self.A.operator
        if tuple(saved["shape"]) != operator.user_shape or saved["scale_factor"] != operator.scale_factor:
            return False
        limit = FINGERPRINT_TOLERANCE * dtypes.get_epsilon(operator.dtype) * np.abs(self.fingerprint).max()
        return bool(np.abs(saved["fingerprint"] - self.fingerprint).max() <= limit)

    def _convert_state(self, saved: archive.Archive) -> DriverState:
        A, axis, k = self.A, saved["axis"], saved["k"]

        def pack_columns(columns: np.ndarray) -> Panels:
            return A.pack_columns(axis, A.backend.copy_from_host(columns))

        if axis == A.short_axis and saved["block_length"] <= A.short_length:
            degree, centre, radius = saved["polynomial"]
            polynomial = ChebyshevFilter(int(degree), centre, radius)
            restart = RestartState(pack_columns(saved["basis"]), saved["H"], saved["capacity"], polynomial)
            locked = saved["locked"]
            return DriverState(k, saved["products"], saved["norm"], pack_columns(locked), locked.shape[1], restart)

        # This back end omits other empty rows and columns than the one that saved, so only the best vectors carry over.
        columns = np.hstack([saved["locked"], saved["basis"][:, : len(saved["H"])]])[:, :k]
        vectors = pack_columns(columns) if axis == A.short_axis else A.multiply_adjoint(pack_columns(columns))
        return DriverState(k, saved["products"], saved["norm"], vectors, columns.shape[1], None)

    def _copy_columns(self, panels: Panels) -> np.ndarray:
        """Return the panels as a host matrix in the user's row order, and leave them intact."""
        A = self.A
        shape = A.operator.user_shape[A.short_axis], len(panels) * A.block_width
        matrix = np.empty(shape, A.dtype, order="F")
        for panel, columns in A.iterate_panels(panels):
            copy = A.backend.copy_panels(panels[panel])
            matrix[:, columns] = A.backend.copy_to_host(A.unpack_columns(A.short_axis, copy, A.block_width))
        return matrix


def _compute_fingerprint(A: TallOperator) -> np.ndarray:
    """Return Yᴴ A X for fixed random X and Y. It depends on the entries, weighting, centring and scaling."""
    rng, backend = np.random.default_rng(0), A.backend
    Y, X = (
        A.pack_columns(
            axis, backend.copy_from_host(rng.uniform(-1, 1, (A.operator.user_shape[axis], FINGERPRINT_COLUMNS)))
        )
        for axis in (ROWS, COLUMNS)
    )
    products = backend.compute_inner_products(Y, A.operator.multiply_block(ROWS, X))
    return products[:FINGERPRINT_COLUMNS, :FINGERPRINT_COLUMNS]
