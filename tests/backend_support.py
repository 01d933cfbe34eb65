"""Make every solve of a test run on one back end."""

import numpy as np
import scipy.sparse as sp

from graphsvd.backends.array.backend import ArrayBackend
from graphsvd.backends.cpu.backend import CPU_BACKEND
from graphsvd.inputs import devices


def select_backend(name, monkeypatch):
    """Return the back end "cpu", "numpy" or "cuda", and make it the default."""
    if name == "cpu":
        return CPU_BACKEND
    backend = ArrayBackend(np, sp) if name == "numpy" else devices.create_array_backend("cuda")
    monkeypatch.setattr(devices, "create_array_backend", lambda device: backend)
    return backend
