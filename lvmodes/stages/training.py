"""Training inside a command: the live loss, checkpoints in the draft, and the record of the run."""

import numpy as np
from torch import from_numpy, nn

from lvmodes.progress import track
from lvmodes.store.array import StoredArray
from lvmodes.store.draft import Draft
from lvmodes.store.group import Record
from lvmodes.store.weights import Layout, read_weights, write_weights
from lvmodes.training.checkpoint import Checkpoint
from lvmodes.training.loop import Trainer


def checkpoint_of(draft: Draft) -> Checkpoint:
    """Discard it just before the draft is finished."""
    return Checkpoint(draft.path / "checkpoint.npz")


def train_into(draft: Draft, trainer: Trainer, description: str) -> Record:
    """Run or resume `trainer`, and write its losses. The draft must hold an array already."""
    with track(description, trainer.schedule.end) as advance:
        shown = 0

        def show(trainer: Trainer) -> None:
            nonlocal shown
            epoch, (training, validation) = trainer.schedule.epoch, trainer.history[-1]
            advance(epoch - shown, f"loss {training:.4g}, validation {validation:.4g}")
            shown = epoch

        trainer.run(checkpoint_of(draft), show)
    for name, losses in zip(("training", "validation"), np.array(trainer.history).T, strict=True):
        draft.put(f"{name}_loss", ["epoch"], losses)
    return {"epochs": trainer.schedule.epoch, "best_epoch": trainer.best_epoch}


def save_network(draft: Draft, network: nn.Module) -> Layout:
    return write_weights(draft, {n: t.numpy(force=True) for n, t in network.state_dict().items()})


def load_network(network: nn.Module, weights: StoredArray, layout: Layout) -> None:
    """Give `network` the saved weights, ready for use."""
    network.load_state_dict({n: from_numpy(w) for n, w in read_weights(weights, layout).items()})
    network.eval().requires_grad_(False)
