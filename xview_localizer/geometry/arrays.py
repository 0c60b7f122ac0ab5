"""For the few routines that serve both NumPy arrays and torch tensors, without importing torch."""

import sys
from typing import Any

import numpy as np


def library(array: Any) -> Any:
    """`numpy` or `torch`. Callers keep to the functions and positions that the two share."""
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]
