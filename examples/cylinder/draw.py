"""Draw a snapshot of the wake beside the latent fields of some operators."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import xarray

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture", type=Path, help="the file to write")
parser.add_argument("wake", help="a snapshot store with Vorticity")
parser.add_argument("operators", nargs="+", help="operator stores trained on it")
args = parser.parse_args()

panels = {"input": xarray.open_zarr(args.wake, chunks=None)["Vorticity"][-1]}
for path in args.operators:
    store = xarray.open_zarr(path, chunks=None)
    settings = store.attrs["lvmodes"]["settings"]
    panels[f"latent, {settings['task']}".replace("march", settings["pde"])] = store["latent"][-1]

figure, axes = plt.subplots(
    1, len(panels), figsize=(3.2 * len(panels), 2.1), sharey=True, layout="constrained"
)
for axis, (title, field) in zip(axes, panels.items(), strict=True):
    # A latent's level and size are arbitrary; the contours of the input show what it follows.
    (field - field.median()).plot(ax=axis, x="x", cmap="RdBu_r", add_colorbar=False, robust=True)
    panels["input"].plot.contour(ax=axis, x="x", levels=[-0.4, 0.4], colors="k", linewidths=0.5)
    axis.set(title=f"{title}, {' x '.join(map(str, field.shape))}", aspect="equal", ylabel="")
    axis.title.set_fontsize(9)
figure.savefig(args.picture, dpi=90)
