"""The charts that a report draws from a store's own record of training and of rollouts."""

from collections.abc import Iterator

import numpy as np

from lvmodes.reporting.content import Chart
from lvmodes.reporting.curves import Curve, Curves, Plot
from lvmodes.store.group import Record, Store


def loss_chart(name: str, store: Store) -> Iterator[Chart]:
    """Nothing, unless the store holds a network."""
    if "training_loss" not in store:
        return
    results = store.record["results"]
    best = results.get("network", results)["best_epoch"]
    losses = {part: store[f"{part}_loss"].read() for part in ("training", "validation")}
    if not results["split"][1]:
        del losses["validation"]
    curves = [Curve(part, np.arange(len(values)), values) for part, values in losses.items()]
    yield Chart(
        f"{name}.loss",
        f"The loss from the untrained network on. The grey line marks epoch {best}, whose weights "
        "were kept.",
        Curves([Plot("epoch", "loss", curves, log=True, marks=[best])]),
    )


def rollout_chart(name: str, rollout: Record) -> Chart:
    """`rollout` is as `reconstruct --steps` records it."""
    steps = np.arange(1, len(rollout["rrmse"]) + 1)
    curves = [
        Curve("operator", steps, rollout["rrmse"]),
        Curve("repeating the start", steps, rollout["rrmse_baseline"]),
    ]
    parts = ", ".join(dict.fromkeys(rollout["part"] or []))
    return Chart(
        f"{name}.rollout",
        f"The error of a rollout from snapshot {rollout['start']} (counted from 0), which is "
        "encoded once and marched in the latent space."
        + f" The steps land in these parts of the split: {parts}."
        * bool(parts),
        Curves([Plot("steps ahead", "RRMSE (%)", curves, from_zero=True)]),
    )
