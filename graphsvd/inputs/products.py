"""Multiply a source by an ordinary matrix."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from graphsvd.inputs.sources import Source


def multiply_source(source: Source, axis: int, X: Any) -> np.ndarray:
    """Return A X for ROWS, or Aᴴ X for COLUMNS. X has two dimensions."""
    operator = source.create_operator()
    product = operator.multiply_columns(axis, X.toarray() if sp.issparse(X) else np.asarray(X))
    if operator.scale_factor != 1:
        product *= operator.scale_factor
    return product
