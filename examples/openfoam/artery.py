"""The blood and the inflow that the 2D and the 3D stenosis share. Units are cm, g and s."""

import numpy as np

DIAMETER = 0.3
DENSITY = 1.06
VISCOSITY = 0.04 / DENSITY
MEAN_SPEED = 141 * VISCOSITY / DIAMETER  # a mean Reynolds number of 141

# Amplitude and time of the crest of each harmonic of a 1 s beat. As in a coronary artery the
# flow peaks in diastole, here at 1.67 times its mean: a Reynolds number of 235.
_HARMONICS = [(0.439, 0.55), (0.193, 0.5), (0.070, 0.47)]
# Beats differ by up to 5%, as with breathing. Else a held-out beat would be a training beat's twin.
_BREATH = "(1 + 0.05*sin(2*pi()*time()/2.7))"


def inflow_speed() -> str:
    """The mean speed over the inlet, as an OpenFOAM expression in time()."""
    waves = (
        f"{amplitude}*cos({2 * order}*pi()*(time() - {crest}))"
        for order, (amplitude, crest) in enumerate(_HARMONICS, 1)
    )
    return f"{MEAN_SPEED}*{_BREATH}*(1 + {' + '.join(waves)})"


def plaque(position: np.ndarray, centre: float, length: float) -> np.ndarray:
    """A cosine bump: 1 at `centre`, and 0 from half of `length` away."""
    return np.cos(np.pi * np.clip((position - centre) / length, -0.5, 0.5)) ** 2
