"""A mock of CuPy on NumPy and SciPy, so that the CUDA back end's code runs without a GPU.

Like CuPy's arrays, the mock's arrays reject implicit conversion to NumPy and arithmetic with host arrays.
"""

import operator
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.sparse as sp

BINARY_OPERATORS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
OTHER_METHODS = ["lt", "le", "gt", "ge", "eq", "ne", "neg", "getitem", "setitem", "iadd", "isub", "imul"]
FREE_BYTES = 10**10


def unwrap_value(value):
    if isinstance(value, DeviceObject):
        return value.host_value
    if isinstance(value, tuple | list):
        return type(value)(map(unwrap_value, value))
    if (isinstance(value, np.ndarray) and value.ndim) or sp.issparse(value):
        raise TypeError(f"a host {type(value).__name__} was mixed with device arrays")
    return value


def wrap_value(value):
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))
    if sp.issparse(value):
        return DeviceSparse(value, is_wrapper=True)
    if isinstance(value, np.random.Generator):
        return DeviceObject(value)
    return value


def wrap_function(function):
    def call_on_host(*args, **kwargs):
        return wrap_value(function(*unwrap_value(args), **{name: unwrap_value(item) for name, item in kwargs.items()}))

    return call_on_host


class DeviceObject:
    __array_ufunc__ = None

    def __init__(self, host_value):
        vars(self)["host_value"] = host_value

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        attribute = getattr(self.host_value, name)
        if isinstance(attribute, np.generic):  # A flag or a count.
            return attribute.item()
        return wrap_function(attribute) if callable(attribute) else wrap_value(attribute)

    def __setattr__(self, name, value):
        setattr(self.host_value, name, unwrap_value(value))

    def __array__(self, *args, **kwargs):
        raise TypeError("implicit conversion to a NumPy array is not allowed")

    def get(self, order="C"):
        return self.host_value.copy() if sp.issparse(self.host_value) else self.host_value.copy(order)


for name in BINARY_OPERATORS + OTHER_METHODS:
    setattr(DeviceObject, f"__{name}__", wrap_function(getattr(operator, name)))
for name in BINARY_OPERATORS:
    setattr(
        DeviceObject, f"__r{name}__", wrap_function(lambda right, left, name=name: getattr(operator, name)(left, right))
    )
for conversion in (len, bool, int, float):
    setattr(DeviceObject, f"__{conversion.__name__}__", wrap_function(conversion))


class DeviceArray(DeviceObject):
    __module__ = "cupy"


class DeviceSparse(DeviceObject):
    __module__ = "cupyx.scipy.sparse"

    def __init__(self, value, shape=None, is_wrapper=False):
        super().__init__(value if is_wrapper else sp.csr_array(unwrap_value(value), shape))


class OutOfMemoryError(MemoryError):
    pass


def install_mock_cupy(monkeypatch):
    """Make `import cupy` and `import cupyx` return the mock, and return the `cupy` module."""
    modules = {name: ModuleType(name) for name in ("cupy", "cupyx", "cupyx.scipy", "cupyx.scipy.sparse")}
    cupy, cupyx, scipy, sparse = modules.values()
    compute_types = {np.dtype("float32"): "TF32"}
    linalg = SimpleNamespace(
        COMPUTE_TYPE_DEFAULT="default", get_compute_type=compute_types.get, set_compute_type=compute_types.__setitem__
    )
    vars(cupy).update(
        __getattr__=lambda name: wrap_function(getattr(np, name)) if name[0] != "_" else getattr(object, name),
        ndarray=DeviceArray,
        asarray=lambda array: array if isinstance(array, DeviceArray) else DeviceArray(np.array(array)),
        random=SimpleNamespace(default_rng=wrap_function(np.random.default_rng)),
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
        _core=SimpleNamespace(_routines_linalg=linalg),
        cuda=SimpleNamespace(
            memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
            runtime=SimpleNamespace(getDeviceCount=lambda: 1, memGetInfo=lambda: (FREE_BYTES, FREE_BYTES)),
        ),
    )
    sparse.csr_array, sparse.csc_array = DeviceSparse, wrap_function(sp.csc_array)
    sparse.issparse = lambda value: isinstance(value, DeviceSparse)
    cupyx.scipy, scipy.sparse = scipy, sparse

    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    # The back end's module binds `cupy` on import, so it is imported afresh, and removed again after the test.
    monkeypatch.setitem(sys.modules, "graphsvd.backends.array.cuda", None)
    del sys.modules["graphsvd.backends.array.cuda"]
    return cupy
