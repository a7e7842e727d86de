"""The architectures, and all that a user chooses about an autoencoder."""

import math
from dataclasses import dataclass

from lvmodes.errors import UsageError

DENSE = ("lin", "nonlin")
CONVOLUTIONAL = ("cae", "vae")
ARCHITECTURES = (*DENSE, *CONVOLUTIONAL, "ordered")
MODE_DEFINITIONS = ("decoder", "snapshots")

# The paper's Table 1 and Table 3.
EPOCHS = 500
BATCH_SIZE = 50
BETA = 0.1
SHARES = (6.0, 2.0, 2.0)

PATIENCE = 50
LEARNING_RATES = {"lin": 0.01, "nonlin": 0.01, "cae": 0.04, "vae": 0.04, "ordered": 0.01}
# Even batches of at most this many never leave batch normalisation a single snapshot.
SMALLEST_BATCH = 3


@dataclass(frozen=True)
class Design:
    arch: str
    rank: int
    beta: float | None  # the weight of a VAE's KL term
    mode_definition: str

    @classmethod
    def chosen(cls, arch: str, rank: int, beta: float | None, mode_definition: str) -> "Design":
        if arch not in ARCHITECTURES:
            raise UsageError(f"--arch takes {', '.join(ARCHITECTURES)}; not {arch!r}.")
        if rank < 1:
            raise UsageError(f"--rank must be at least 1, not {rank}.")
        if beta is not None and arch != "vae":
            raise UsageError(f"--beta weighs the KL term of a vae, and {arch} has none.")
        if beta is not None and not 0 <= beta < math.inf:
            raise UsageError(f"--beta must be 0 or more, not {beta:g}.")
        if mode_definition not in MODE_DEFINITIONS:
            raise UsageError(
                f"--mode-definition takes {' or '.join(MODE_DEFINITIONS)}; not {mode_definition!r}."
            )
        if arch == "vae":
            beta = BETA if beta is None else float(beta)
        return cls(arch, int(rank), beta, mode_definition)
