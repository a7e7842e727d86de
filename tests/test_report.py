"""The numbers behind a report's figures, against flows whose answers are known."""

import tracemalloc

import numpy as np
import pytest
import xarray
from PIL import Image
from reports import read, write_waves
from stores import load, write_snapshots

import lvmodes

X, Y, Z = np.linspace(0, 0.9, 10), np.linspace(-0.7, 0.7, 8), np.linspace(0, 3.3, 12)
TIMES = np.arange(18) / 6  # three cycles of period 1
GRADIENT = np.array([[1.0, 2, 3], [5, -3, 0], [7, 1, 2]])  # d u_i / d x_j


def strength(time):
    """Each cycle is twice the one before."""
    return (2 + np.cos(2 * np.pi * time)) * 2 ** np.floor(time + 1e-9)


def write_shear(path):
    """A linear flow in a box whose lid moves, with its axes stored in another order."""
    t, *place = np.meshgrid(TIMES, X, Y, Z, indexing="ij")
    lid = 8 + np.arange(18) % 6 // 2  # layers of fluid
    mask = np.broadcast_to(np.arange(12) < lid[:, None, None, None], t.shape)
    velocity = np.tensordot(GRADIENT, place, 1) * strength(t) * mask
    fields = dict(zip("uvw", velocity, strict=True)) | {"mask": mask}
    dims, axes = ("time", "x", "y", "z"), {"time": TIMES, "x": X, "y": Y, "z": Z}
    data = xarray.Dataset({name: (dims, values) for name, values in fields.items()}, axes)
    data.transpose("z", "time", "y", "x").to_zarr(path, consolidated=False)
    return velocity, lid


def test_a_linear_flow_has_its_exact_gradients_volume_energy_and_transient(cli):
    velocity, lid = write_shear(cli.folder / "box.zarr")
    options = ["--slice", "y=0.32", "--period", 1, "--units", "SI", "--figures", "out"]
    assert cli("report", "-", *options, stdin="box.zarr\n").stdout == "box.report.html\n"
    out = cli.folder / "out"

    speed = read(out / "box.flow.csv", field="speed")
    assert np.unique(speed["time"]) == pytest.approx(TIMES[12:])
    assert len(speed["value"]) == len(X) * lid[12:].sum()  # no ghost is drawn
    on_plane = GRADIENT @ [speed["x"], np.full_like(speed["x"], 0.3), speed["z"]]
    size = strength(speed["time"])
    assert speed["value"] == pytest.approx(size * np.linalg.norm(on_plane, axis=0))
    assert read(out / "box.flow.csv", field="vorticity_y")["value"] == pytest.approx(size * (3 - 7))
    q = -np.trace(GRADIENT @ GRADIENT) / 2
    assert read(out / "box.flow.csv", field="q")["value"] == pytest.approx(size**2 * q)

    cell, history = 0.1 * 0.2 * 0.3, out / "box.history.csv"
    assert read(history, quantity="fluid volume (m³)")["value"] == pytest.approx(80 * lid * cell)
    energy = read(history, quantity="kinetic energy / density (m⁵/s²)")["value"]
    assert energy == pytest.approx((velocity**2).sum(axis=(0, 2, 3, 4)) * cell / 2)
    cycles = read(out / "box.cycles.csv")
    assert cycles["cycle"].tolist() == [2, 3] and cycles["value"] == pytest.approx([50, 50])
    assert "y = 0.3 m" in (cli.folder / "box.report.html").read_text()
    assert b"/Type3" not in (pdf := (out / "box.flow.pdf").read_bytes()) and pdf[:4] == b"%PDF"


@pytest.mark.parametrize("names", ["uw", "uvw"])
def test_a_grid_over_x_and_z_turns_with_u_and_w(tmp_path, names):
    x, z = np.meshgrid(X, Z, indexing="ij")
    velocity = dict(zip("uvw", np.tensordot(GRADIENT, [x, 0 * x, z], 1), strict=True))
    fields = {name: (("time", "x", "z"), velocity[name][None]) for name in names}
    xarray.Dataset(fields, {"x": X, "z": Z}).to_zarr(tmp_path / "a.zarr", consolidated=False)
    lvmodes.report(tmp_path / "a.zarr", figures=tmp_path, fields="vorticity,KE")
    assert read(tmp_path / "a.flow.csv", field="vorticity")["value"] == pytest.approx(7 - 3)
    energy = sum(velocity[name] ** 2 for name in names).ravel() / 2
    assert read(tmp_path / "a.flow.csv", field="kinetic_energy")["value"] == pytest.approx(energy)


def test_a_slice_shows_the_q_that_was_derived_in_3d(tmp_path):
    write_shear(box := tmp_path / "box.zarr")
    plane = lvmodes.derive(box, tmp_path / "a.zarr", fields="velocity,q", plane="y=0.3")
    lvmodes.report(plane, figures=tmp_path, fields="q_criterion")
    q = read(tmp_path / "a.flow.csv", field="q")
    assert q["value"] == pytest.approx(
        -(strength(q["time"]) ** 2) * np.trace(GRADIENT @ GRADIENT) / 2, rel=1e-4
    )


def test_modes_have_their_energies_frequencies_and_shapes(cli):
    data = write_waves(cli.folder / "a.zarr")
    both, first = (lvmodes.pod(data, cli.folder / f"r{r}.zarr", rank=r, period=1) for r in (2, 1))
    cli("report", both.store, first.store, "-o", "page.html", "--figures", "out")
    out = cli.folder / "out"

    energy = out / "energy.csv"
    assert read(energy, curve="r2")["value"] == pytest.approx([1, 1 / 3, 90, 100])
    errors = read(out / "errors.csv")
    assert errors["RRMSE all (%)"] == pytest.approx([0, 100 / np.sqrt(10)], abs=1e-3)
    assert errors["O"][0] == pytest.approx(1)
    assert read(out / "r2.table.csv")["harmonic"] == pytest.approx([1, 3])
    matrix = read(out / "mac-spectra.csv", store="r2", quantity="mac")["value"]
    assert matrix == pytest.approx([1, 0, 0, 1], abs=1e-9)
    second = read(out / "mac-spectra.csv", store="r2", quantity="amplitude", mode="2")
    peak = np.sqrt(12 * 8 / 2) * np.isclose(second["frequency"], 3)
    assert second["value"] == pytest.approx(peak, abs=1e-5)
    shape = read(out / "r2.modes.u.csv", mode="2")
    assert shape["value"] == pytest.approx(
        np.cos(2 * np.pi * shape["y"] * 7 / 8) / 48**0.5, abs=1e-6
    )


def test_all_stores_show_the_same_component_of_their_modes(tmp_path):
    ones, stores = np.ones((2, 4, 3)), []
    for name, (u, v) in {"a": (1, 2), "b": (2, 1)}.items():
        flow = write_snapshots(tmp_path / f"{name}.zarr", {"u": u * ones, "v": v * ones})
        stores.append(lvmodes.pod(flow))
    assert {"a.pod.modes.v", "b.pod.modes.v"} <= set(lvmodes.report(*stores).contents)


@pytest.mark.parametrize("axis", "xy")
def test_the_default_plane_is_that_of_symmetry(tmp_path, axis):
    x, y, z = np.meshgrid(np.linspace(-1, 1, 7), np.linspace(-1, 1, 7), np.ones(9), indexing="ij")
    even, uneven = (x, y) if axis == "x" else (y, x)
    write_snapshots(tmp_path / "p.zarr", {"p": (z * (2 - even**2) * (2 + uneven))[None]})
    assert f"on the plane {axis} = 0.5 L" in lvmodes.report(tmp_path / "p.zarr").store.read_text()


def test_the_picture_is_upright_in_true_aspect_and_centred_on_zero(tmp_path):
    """The top right quarter is at the limit, the rest is 0, and the bottom left is a ghost."""
    u = np.zeros((1, 40, 20))
    u[0, 20:, 10:], u[0, :20, :10] = 5, np.nan
    axes = {"x": np.arange(40.0), "y": -np.arange(20.0)}  # y is stored falling
    data = xarray.Dataset({"u": (("time", "x", "y"), u[..., ::-1])}, axes)
    data.to_zarr(tmp_path / "a.zarr", consolidated=False)

    def block(colour, **options):
        lvmodes.report(tmp_path / "a.zarr", figures=tmp_path, **options)
        with Image.open(tmp_path / "a.flow.png") as image:
            found = (np.abs(np.asarray(image.convert("RGB"), int) - colour) <= 2).all(axis=2)
        return (np.flatnonzero(found.sum(axis=axis) > 100) for axis in (0, 1))

    (red_x, red_y), (grey_x, grey_y) = block([103, 0, 31]), block([247, 246, 246])
    assert len(red_x) / len(red_y) == pytest.approx(2, rel=0.02)
    assert red_x[0] > grey_x[0] + 100 and red_y[-1] < grey_y[-1] - 100
    assert not len(next(block([103, 0, 31], limits={"velocity": 10})))


def test_units_are_named_only_as_far_as_they_are_known(tmp_path):
    ones = (("time", "x", "y"), np.ones((3, 4, 5)))
    xarray.Dataset({"u": ones, "v": ones}).to_zarr(tmp_path / "a.zarr", consolidated=False)
    result = lvmodes.report(tmp_path / "a.zarr", figures=tmp_path, units="length=mm,velocity=m/s")
    history = read(tmp_path / "a.history.csv")
    assert history["solver step"].tolist() == [0, 1, 2] * 2
    assert set(history["quantity"]) == {"fluid area (mm²)", "kinetic energy / density ((m/s)² mm²)"}
    assert "T for time, P for pressure." in result.store.read_text()
    assert "give --period" in result.notes[0]


def test_a_missing_snapshot_has_no_partner_and_leaves_no_spectrum(tmp_path):
    times = np.delete(np.arange(12) / 4, 5)
    p = np.floor(times + 1)[:, None, None] * np.ones((4, 3))
    data = write_snapshots(tmp_path / "a.zarr", {"p": p}, times)
    modes = lvmodes.pod(data, fields="p")
    result = lvmodes.report(data, modes, period=1, figures=tmp_path)
    assert read(tmp_path / "a.cycles.csv")["value"] == pytest.approx([100 / 2, 100 / 3])
    assert any("no spectra" in note for note in result.notes)


def test_dynamic_modes_show_their_frequencies_and_growth_rates(tmp_path):
    t, x, _ = np.meshgrid(np.arange(30) / 10, np.arange(12) / 12, np.ones(4), indexing="ij")
    p = 3 * np.exp(-0.5 * t) * np.cos(2 * np.pi * (x - t)) + np.cos(4 * np.pi * (x - t))
    modes = lvmodes.dmd(write_snapshots(tmp_path / "a.zarr", {"p": p}), fields="p")
    lvmodes.report(modes, figures=tmp_path, units="SI")
    (file,) = tmp_path.glob("*.dynamics.csv")
    growth = read(file, quantity="growth rate (1/s)")
    assert growth["frequency (1/s)"] == pytest.approx([1, 1, 2, 2], abs=1e-4)
    assert growth["value"] == pytest.approx([-0.5, -0.5, 0, 0], abs=1e-4)
    fading = 3 * np.sqrt(np.exp(-t[:, 0, 0]).mean())
    amplitude = read(file, quantity="RMS amplitude (Pa)")["value"]
    assert amplitude == pytest.approx(np.sqrt(24) * np.array([fading, fading, 1, 1]), rel=1e-4)
    first = read(tmp_path / "a.dmd-p.table.csv")["first amplitude (Pa)"]
    assert first == pytest.approx(np.sqrt(24) * np.array([3, 3, 1, 1]), rel=1e-4)
    lvmodes.report(modes, figures=tmp_path, max_shapes=3)
    assert set(read(tmp_path / "mac-spectra.csv")["mode"]) == {1, 2, 3}


def test_an_autoencoder_shows_its_losses_and_hides_its_dead_modes(tmp_path):
    data = write_waves(tmp_path / "a.zarr")
    model = lvmodes.ae_train(data, tmp_path / "ae.zarr", rank=3, epochs=3, period=1)
    lvmodes.report(model, figures=tmp_path)
    losses = read(tmp_path / "ae.loss.csv", curve="validation")["value"]
    assert losses == pytest.approx(load(model.store)["validation_loss"].to_numpy())
    assert set(read(tmp_path / "mac-spectra.csv")["mode"]) == {1, 2}  # the flow has two shapes
    assert read(tmp_path / "errors.csv")["method"].tolist() == ["ordered", "phase mean"]


def test_an_operator_shows_the_errors_that_reconstruct_measures(cli):
    data = write_waves(cli.folder / "a.zarr", 20, (16, 12))
    sizes = {"width": 4, "fourier_modes": 2, "compression": 2, "epochs": 1}
    model = lvmodes.diano_train(data, cli.folder / "op.zarr", task="march", fields="u", **sizes)
    stepped, rolled = lvmodes.reconstruct(model), lvmodes.reconstruct(model, steps=3)
    lvmodes.report(model, figures=cli.folder)

    curve = read(cli.folder / "op.rollout.csv", curve="operator")
    assert curve["value"] == pytest.approx(rolled.rollout["rrmse"], rel=1e-5)
    error = read(cli.folder / "op.passage.csv", field="error in u")["value"].reshape(4, 16, 12)
    expected = load(stepped.store)["u"][-4:].to_numpy() - load(data)["u"][-4:].to_numpy()
    assert error == pytest.approx(expected, abs=1e-5)
    latent = read(cli.folder / "op.passage.csv", field="latent")["value"]
    assert latent == pytest.approx(load(model.store)["latent"][-5:-1].to_numpy().ravel())

    data.rename(cli.folder / "elsewhere.zarr")
    alone = cli.json("report", "op.zarr", rolled.store)
    assert {"op.latent", "op.rebuilt-steps3.rollout"} <= set(alone["contents"])
    assert any("not beside this store" in note for note in alone["notes"])


def test_an_operator_is_shown_at_four_different_phases(tmp_path):
    data = write_waves(tmp_path / "a.zarr", 100, (16, 12))
    sizes = {"width": 4, "fourier_modes": 2, "compression": 2, "epochs": 1}
    model = lvmodes.diano_train(data, tmp_path / "op.zarr", fields="u", period=1, **sizes)
    lvmodes.report(model, figures=tmp_path)
    times = np.unique(read(tmp_path / "op.passage.csv", field="latent")["time"])
    assert len(np.unique(np.rint(10 * times) % 10)) == 4


def test_memory_does_not_grow_with_the_snapshots(tmp_path):
    peaks = []
    for count in (10, 10, 100):  # the first run loads the fonts
        np.save(file := tmp_path / f"{count}.npy", np.ones((count, 32, 32, 48), "f4"))
        store = lvmodes.import_(file, axes="time,x,y,z", fields="p", dt=0.2, period=1)
        tracemalloc.start()
        lvmodes.report(store, workers=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 0.25 * 90 * 32 * 32 * 48 * 4


def test_a_store_from_xarray_is_read_in_blocks_that_add_up(tmp_path):
    peaks, shape = [], (64, 50, 40)
    for count in (20, 20, 100):  # the first run loads the fonts
        level = np.arange(count, dtype="f4") // 5 + 1
        p = np.multiply.outer(level, np.ones(shape, "f4"))
        options = {"mode": "w", "encoding": {"p": {"chunks": (18, 32, 25, 40)}}}
        store = write_snapshots(tmp_path / "a.zarr", {"p": p}, **options)
        tracemalloc.start()
        lvmodes.report(store, period=0.5, figures=tmp_path, workers=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 0.25 * p[20:].nbytes
    assert read(tmp_path / "a.cycles.csv")["value"] == pytest.approx(100 / np.arange(2, 21))
    volume = np.prod([size / (size - 1) for size in shape])
    assert read(tmp_path / "a.history.csv")["value"] == pytest.approx(np.full(100, volume))
