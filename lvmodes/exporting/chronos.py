"""Chronos as CSV: a row for each time, a column for each mode."""

from pathlib import Path

import numpy as np

from lvmodes.spreadsheet import to_csv


def write(step_name: str, steps: np.ndarray, chronos: np.ndarray, path: Path) -> None:
    heads = [step_name, *(f"mode_{number + 1}" for number in range(chronos.shape[1]))]
    path.write_text(to_csv([heads, *np.column_stack([steps, chronos]).tolist()]))
