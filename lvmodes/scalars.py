"""Python's own numbers for NumPy's, which neither JSON nor torch takes."""

from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
