"""What `reconstruct` does differently for DMD, whose chronos are functions of time."""

import numpy as np

from lvmodes.errors import DataError, about
from lvmodes.modal.dmd import chronos_at, partners
from lvmodes.store.modes import Modes
from lvmodes.store.snapshots import Snapshots


def whole_pairs(saved: Modes, chosen: list[int]) -> tuple[list[int], list[str]]:
    """The `chosen` modes (from 1) with their conjugates, and notes. Half a pair is arbitrary."""
    if (eigenvalues := _eigenvalues(saved)) is None:
        return chosen, []
    others = (partners(eigenvalues) + 1).tolist()
    added = {others[mode - 1]: mode for mode in chosen if others[mode - 1] not in chosen}
    notes = [f"Mode {new} is used too: it forms a pair with mode {added[new]}." for new in added]
    return sorted([*chosen, *added]), notes


def chronos_for(saved: Modes, other: Snapshots | None) -> tuple[np.ndarray | None, list[str]]:
    """The chronos at the times of `other`, else at the model's own, and notes. None unless DMD."""
    if (eigenvalues := _eigenvalues(saved)) is None:
        return None, []
    train = saved.results["split"][0]
    if other is None:
        held_out = len(saved.times) - train
        return saved.chronos, [f"The last {held_out} snapshots are a forecast."] * (held_out > 0)
    if other.time_is_step != saved.results["time_is_step"]:
        raise DataError(
            f"Only one of {saved.path} and {other.path} knows the time; the other counts steps. "
            "Make both from snapshots with the same --dt."
        )
    # A stored time may be rounded, so each counts from the nearest of the model's own.
    nearest = np.rint(np.interp(other.times, saved.times, np.arange(len(saved.times)))).astype(int)
    steps = nearest + (other.times - saved.times[nearest]) / saved.results["time_step"]
    with about(saved.path, "Use times nearer to its own, or a model with fewer modes."):
        chronos = chronos_at(steps, saved.chronos, eigenvalues)
    return chronos, [
        f"The modes were fitted from time {saved.times[0]:.8g} to {saved.times[train - 1]:.8g}. "
        f"They are evaluated at the times of {other.path.name}, and not fitted to its snapshots."
    ]


def _eigenvalues(saved: Modes) -> np.ndarray | None:
    if "eigenvalue_real" not in saved.store:
        return None
    return saved.store["eigenvalue_real"].read() + 1j * saved.store["eigenvalue_imag"].read()
