"""Training inside a command: the live loss, checkpoints in the draft, and the record of the run."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import from_numpy, nn

from lvmodes.errors import UsageError
from lvmodes.progress import remark, track
from lvmodes.store.array import StoredArray
from lvmodes.store.draft import Draft, Request
from lvmodes.store.group import Record
from lvmodes.store.rerun import produce
from lvmodes.store.weights import Layout, read_weights, write_weights
from lvmodes.training.device import Execution, running_on
from lvmodes.training.loop import Trainer
from lvmodes.training.rendezvous import Seat
from lvmodes.training.team import Team


def produce_together(
    seat: Seat,
    path: Path,
    request: Request,
    write: Callable[[Draft], Record],
    assist: Callable[[Record], None],
    force: bool,
) -> tuple[Record, bool]:
    """`produce` on the leader. The other ranks `assist` if `write` calls them, and get its outcome.

    To call them, `write` has the team `hear` a record, which is what they need to start.
    """
    team, workers = seat.team, seat.resources.workers
    write = running_on(workers)(write)
    if team.size > 1:
        _require_one_request(team, path, request)
    if team.leads:
        return team.hear(produce(path, request, write, force=force, workers=workers))
    while isinstance(message := team.hear(), dict):
        with running_on(seat.threads):
            assist(message)
    return message[0], message[1]


def _require_one_request(team: Team, path: Path, request: Request) -> None:
    """Else a sweep by rank would get the leader's model under every rank's name."""
    own = {"command": request.command, **request.settings, "output": str(path)}
    leaders, inputs = team.hear([own, request.inputs.describe()] if team.leads else None)
    differing = [name for name, value in own.items() if leaders.get(name) != value]
    if differing or not request.inputs.matches(inputs):
        raise UsageError(
            f"The ranks train one model, but differ in their {(differing or ['snapshots'])[0]}. "
            "For a model on each rank, set WORLD_SIZE=1, or pass distributed=False in Python."
        )
    team.hear()  # the leader takes no lock until all have agreed


def pooled(execution: Execution, team: Team, most: int) -> Execution:
    """`execution` for all the ranks at once, in passes of at most `most` examples."""
    size = min(team.size * min(team.gather(execution.micro_batch)), most)
    if team.leads and team.size > 1:
        idle = f", so {team.size - size} of them add no speed" if size < team.size else ""
        remark(f"{team.size} ranks share passes of up to {size} examples{idle}")
    return replace(execution, micro_batch=size)


def parts_note(at_once: int) -> str:
    return (
        f"Memory allowed only {at_once} of a batch's snapshots at a time, and batch "
        "normalisation sees only those. With more memory, the figures will differ a little."
    )


def train_into(draft: Draft, trainer: Trainer, description: str, threads: int) -> Record:
    """Run or resume `trainer`, and write its losses."""
    with track(description, trainer.schedule.end) as advance:
        shown = 0

        def show(trainer: Trainer) -> None:
            nonlocal shown
            epoch, (training, validation) = trainer.schedule.epoch, trainer.history[-1]
            advance(epoch - shown, f"loss {training:.4g}, validation {validation:.4g}")
            shown = epoch

        with running_on(threads):
            trainer.run(draft.checkpoint("training"), show)
    for name, losses in zip(("training", "validation"), np.array(trainer.history).T, strict=True):
        draft.put(f"{name}_loss", ["epoch"], losses)
    return {"epochs": trainer.schedule.epoch, "best_epoch": trainer.best_epoch}


def save_network(draft: Draft, network: nn.Module) -> Layout:
    return write_weights(draft, {n: t.numpy(force=True) for n, t in network.state_dict().items()})


def load_network(network: nn.Module, weights: StoredArray, layout: Layout) -> None:
    """Give `network` the saved weights, ready for use."""
    network.load_state_dict({n: from_numpy(w) for n, w in read_weights(weights, layout).items()})
    network.eval().requires_grad_(False)
