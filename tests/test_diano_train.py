"""`lvmodes diano-train`, and `reconstruct` with its operators, on small flows known exactly."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray
from gates import TRAINING_STEP
from stores import load, write_snapshots

import lvmodes
from lvmodes import DataError, UsageError

TINY = {"width": 6, "fourier_modes": 2, "compression": 2, "epochs": 1, "workers": 1}
TIMES = 0.1 * np.arange(40)
AMPLITUDE = 70


def nodes(*shape):
    return np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij")


def wave(shape, times=TIMES):
    """It crosses the box along x in 1.27, which is no whole number of steps."""
    x, y, *_ = nodes(*shape)
    frames = [np.sin(2 * np.pi * (x - t / 1.27)) * np.sin(np.pi * y) for t in times]
    return AMPLITUDE * np.array(frames, np.float32)


def write_wave(path, shape, times=TIMES):
    return write_snapshots(path, {"vorticity": wave(shape, times)}, times)


def write_eddy(path, shape, level=0.0):
    """A pulsing eddy behind a moving wall, with its pressure on top of a changing `level`."""
    x, y, *z = nodes(*shape)
    pulse = (1 + 0.6 * np.sin(5 * TIMES[:20])).reshape(-1, *[1] * len(shape))
    bell = np.exp(-8 * ((x - 0.5) ** 2 + (y - 0.5) ** 2))
    fields = {"u": pulse * (0.5 - y) * bell, "v": pulse * (x - 0.5) * bell}
    fields |= {"w": 0.1 * pulse * bell} if z else {}
    fields["p"] = -1000 * (pulse * bell) ** 2 / 32 + level * pulse
    return write_snapshots(path, fields, mask=x < 0.8 + 0.1 * pulse)


def rrmse(found, truth):
    return 100 * np.linalg.norm(np.ravel(found - truth)) / np.linalg.norm(np.ravel(truth))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators")
    write_wave(folder / "wave.zarr", (20, 13))
    return folder


@pytest.fixture(scope="module")
def static(folder):
    return lvmodes.diano_train(folder / "wave.zarr", **TINY | {"width": 12, "epochs": 50})


@pytest.fixture(scope="module")
def marching(folder):
    return lvmodes.diano_train(
        folder / "wave.zarr",
        task="march",
        pde="line-x",
        boundary="periodic",
        latent_velocity=7,
        learn="V",
        horizon=12,
        **TINY | {"width": 12, "epochs": 40},
    )


def test_static_errors_are_those_of_the_rebuilt_fields(static, cli):
    assert static.split == [24, 8, 8]
    assert static.rrmse["test"] < 3
    printed = cli.json("reconstruct", static.store, "-o", "rebuilt.zarr")
    found, truth = load(cli.folder / "rebuilt.zarr")["vorticity"].to_numpy(), wave((20, 13))
    mse, mean = np.square(found - truth)[32:].mean(), truth[:24].mean(axis=0)
    for scores in (static.scores, printed):
        assert scores["rrmse"]["test"] == pytest.approx(rrmse(found[32:], truth[32:]), rel=1e-3)
        assert scores["mse"]["test"] == pytest.approx(mse, rel=1e-3)
        peak = np.abs(truth[:24]).max()
        assert scores["mse_scaled"]["test"] == pytest.approx(mse / peak**2, rel=1e-3)
        assert scores["baseline"]["rrmse"]["test"] == pytest.approx(rrmse(mean, truth[32:]), 1e-4)


def test_the_latent_lies_at_the_centres_of_its_nodes(static):
    store = load(static)
    x, y = np.linspace(0, 1, 20), np.linspace(0, 1, 13)
    assert store["latent"].dims == ("time", "x", "y")
    np.testing.assert_allclose(store["x"], (x[::2] + x[1::2]) / 2)
    np.testing.assert_allclose(store["y"], [*(y[:-1:2] + y[1::2]) / 2, 1])
    rebuilt = load(lvmodes.reconstruct(static))
    np.testing.assert_allclose(rebuilt["latent"], store["latent"], atol=1e-4)
    assert store["training_loss"].size == static.epochs + 1


@pytest.mark.parametrize("shape", [(39, 25), (14, 10)])
def test_an_operator_runs_on_a_finer_or_a_coarser_grid(static, tmp_path, shape):
    other = write_wave(tmp_path / "other.zarr", shape)
    resampled = lvmodes.reconstruct(static, other)
    native = lvmodes.reconstruct(static, other, native=True)
    assert resampled.rrmse["all"] < 1.5 * static.rrmse["all"]
    assert native.rrmse["all"] < 25
    assert load(resampled)["latent"].shape[1:] == (10, 7)
    assert load(native)["latent"].shape[1:] == tuple(-(-n // 2) for n in shape)
    found = load(resampled)["vorticity"].to_numpy()
    assert resampled.rrmse["all"] == pytest.approx(rrmse(found, wave(shape)), rel=1e-3)


def test_an_operator_never_sees_a_mirror_image(static, folder, tmp_path):
    source, turned = load(folder / "wave.zarr"), tmp_path / "turned.zarr"
    source.isel(x=slice(None, None, -1)).to_zarr(turned, consolidated=False)
    assert lvmodes.reconstruct(static, turned).rrmse["all"] == pytest.approx(
        static.rrmse["all"], 1e-3
    )
    with pytest.raises(DataError, match="x runs the other way"):
        lvmodes.reconstruct(static, turned, native=True)
    source.rename(y="z").to_zarr(tmp_path / "xz.zarr", consolidated=False)
    with pytest.raises(DataError, match="lies over x,z"):
        lvmodes.reconstruct(static, tmp_path / "xz.zarr", native=True)


def test_resampling_does_not_ring_at_a_wall(tmp_path):
    def write(name, shape):
        x, y = nodes(*shape)
        fields = {"c": np.array([5 + t + y for t in TIMES[:10] % 0.3])}
        return write_snapshots(tmp_path / name, fields, mask=np.array([x < 0.66] * 10))

    trained = lvmodes.diano_train(write("a.zarr", (12, 8)), **TINY | {"epochs": 60}, batch_size=2)
    finer = lvmodes.reconstruct(trained, write("b.zarr", (23, 15)))
    assert finer.rrmse["all"] < 2 * trained.rrmse["all"] < 10


def test_marching_beats_repeating_the_input(marching):
    truth = wave((20, 13))
    repeated = marching.scores["baseline"]
    assert repeated["rrmse"]["test"] == pytest.approx(rrmse(truth[31:-1], truth[32:]), rel=1e-4)
    assert marching.mse["test"] < repeated["mse"]["test"] / 10
    rebuilt = load(lvmodes.reconstruct(marching))
    np.testing.assert_allclose(rebuilt["time"], TIMES[1:])
    found = rebuilt["vorticity"].to_numpy()
    assert marching.rrmse["all"] == pytest.approx(rrmse(found, truth[1:]), rel=1e-3)


def test_the_learnt_velocity_carries_the_latent_round_once_a_period(marching):
    assert marching.coefficients["latent_velocity"] == [pytest.approx(0.1 / 1.27 / 0.01, 0.05), 0]
    assert marching.coefficients["latent_viscosity"] == 0.01


def test_a_rollout_reports_each_step_and_runs_past_the_data(marching, cli):
    printed = cli.json("reconstruct", marching.store, "--steps", 12, "-o", "ahead.zarr")
    rollout, ahead = printed["rollout"], load(cli.folder / "ahead.zarr")
    times = 0.1 * np.arange(33, 45)
    np.testing.assert_allclose(ahead["time"], times)
    errors = list(map(rrmse, ahead["vorticity"].to_numpy(), wave((20, 13), times)))
    assert rollout["start"] == 32
    assert rollout["rrmse"] == pytest.approx(errors[:7], rel=1e-3)
    assert max(errors) < 20 < min(rollout["rrmse_baseline"])
    assert "last 5 steps" in printed["notes"][0]
    shown = cli("reconstruct", marching.store, "--steps", 12, "-o", "ahead.zarr").stderr
    assert "repeating the input" in shown


@pytest.mark.parametrize("shape", [(10, 11), (10, 9, 12)])
@pytest.mark.parametrize(
    "pde", ["advection-diffusion", "stokes", "inviscid", "line-x", "line-y", "none"]
)
def test_each_equation_moves_the_latent_as_the_bare_solver_does(tmp_path, shape, pde):
    import torch

    from lvmodes.diano.transport import Transport

    store = write_wave(tmp_path / "a.zarr", shape, TIMES[:6])
    trained = lvmodes.diano_train(store, task="march", pde=pde, **TINY)
    rolled = load(lvmodes.reconstruct(trained, steps=3, start=1))["latent"]
    axes = {"line-x": [0], "line-y": [1], "none": []}.get(pde)
    speed, viscosity = float(pde != "stokes"), 0.01 * (pde != "inviscid")
    start = torch.tensor(load(trained)["latent"][1].to_numpy())
    expected = Transport([speed] * len(shape), viscosity, axes=axes)(start, 3)
    np.testing.assert_allclose(rolled[2], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "options", "latent"),
    [
        ((12, 9), {"pde": "line-x"}, {"x": 12}),
        ((12, 9), {"pde": "line-y"}, {"y": 9}),
        ((6, 7, 8), {"collapse": "x", "learn": "V,nu"}, {"y": 7, "z": 8}),
    ],
)
def test_reduce_removes_one_axis(tmp_path, shape, options, latent):
    sizes = TINY | {"compression": None, "width": 12, "epochs": 25}
    turned = wave((shape[1], shape[0], *shape[2:])).swapaxes(1, 2)  # it runs along y
    store = write_snapshots(tmp_path / "a.zarr", {"c": wave(shape) if "x" in latent else turned})
    result = lvmodes.diano_train(store, task="reduce", **options, **sizes)
    assert dict(load(result)["latent"].sizes) == {"time": 40, **latent}
    assert result.mse["test"] < result.scores["baseline"]["mse"]["test"] / 3


@pytest.mark.parametrize(
    ("shape", "pde"), [((10, 10, 9), "poisson"), ((12, 10), "poisson-rhs"), ((12, 10), "none")]
)
def test_fuse_gives_the_pressure_without_its_level(tmp_path, shape, pde):
    store = write_eddy(tmp_path / "a.zarr", shape, level=1e5)
    result = lvmodes.diano_train(store, task="fuse", pde=pde, **TINY | {"width": 16, "epochs": 30})
    source = load(store)
    pressure = source["p"].where(source["mask"])
    truth = (pressure - pressure.mean(list("xyz"[: len(shape)]))).fillna(0).to_numpy()
    baseline = np.square(truth[16:] - truth[:12].mean(axis=0)).mean()
    assert result.scores["baseline"]["mse"]["test"] == pytest.approx(baseline, rel=1e-3)
    assert result.mse["test"] < baseline / 10
    assert (result.poisson_residual is None) == (pde != "poisson")
    assert load(result)["latent_velocity"].sizes["channel"] == len(shape)

    source.drop_vars("p").to_zarr(tmp_path / "mri.zarr", consolidated=False)
    applied = lvmodes.reconstruct(result, tmp_path / "mri.zarr")
    assert not applied.scores
    found = load(applied)["p"].to_numpy()
    assert rrmse(found, truth) == pytest.approx(result.scores["rrmse_fluid"]["all"], rel=1e-3)


@pytest.mark.parametrize(
    ("model", "shape", "latent"),
    [("nn-ae", (9, 7), [16]), ("cnn-ae", (9, 7, 5), [2, 1, 1]), ("cno", (17, 6), [2, 1])],
)
def test_the_baselines_train_and_reload(tmp_path, model, shape, latent):
    store = write_wave(tmp_path / "a.zarr", shape, TIMES[:5])
    result = lvmodes.diano_train(store, model=model, epochs=4, learning_rate=1e-4, workers=1)
    assert result.store.name == f"a.{model}-e4-lr0.0001.zarr"
    assert result.latent_shape == latent
    losses = xarray.open_zarr(result.store, chunks=None)["training_loss"].to_numpy()
    assert losses[-1] < losses[0]
    assert lvmodes.reconstruct(result).mse == pytest.approx(result.mse, rel=1e-4)


def test_the_latent_of_cnn_ae_lies_where_its_kernels_centre(tmp_path):
    import torch

    from lvmodes.diano.baselines import ConvolutionalAutoencoder

    field = torch.rand(1, 1, 72, 3, requires_grad=True)
    ConvolutionalAutoencoder((72, 3), 1).encoder(field)[0, 0, 4, 0].backward()
    centre = field.grad[0, 0, :, 0].nonzero().float().mean().item()
    store = write_wave(tmp_path / "a.zarr", (72, 3), TIMES[:3])
    result = lvmodes.diano_train(store, model="cnn-ae", epochs=1, workers=1)
    assert load(result)["x"][4].item() == pytest.approx(centre / 71)


def test_several_quantities_are_scaled_and_scored_apart(tmp_path):
    store = write_eddy(tmp_path / "a.zarr", (10, 10, 9))
    result = lvmodes.diano_train(store, task="march", fields="velocity,pressure", **TINY)
    assert load(result)["latent"].shape == (20, 4, 5, 5, 5)
    truth, found = load(store).isel(time=slice(1, None)), load(lvmodes.reconstruct(result))
    for quantity, names in {"velocity": ["u", "v", "w"], "pressure": ["p"]}.items():
        fields = [
            part[names].where(truth["mask"], 0).to_array().to_numpy() for part in (found, truth)
        ]
        reported = result.scores["quantities"][quantity]["rrmse_fluid"]["all"]
        assert reported == pytest.approx(rrmse(*fields), rel=1e-3)


@pytest.mark.parametrize("shuffle", [False, True])
def test_test_snapshots_and_units_leave_the_weights_alone(tmp_path, shuffle):
    def train(name, values):
        store = write_snapshots(tmp_path / name, {"vorticity": values})
        return load(lvmodes.diano_train(store, task="march", horizon=5, shuffle=shuffle, **TINY))

    values = wave((10, 10))
    first = train("a.zarr", values)
    held_out = first["split"].to_numpy() == 2
    assert held_out.sum() == 8
    assert held_out[32:].all() != shuffle
    values[held_out] = 1e4
    np.testing.assert_array_equal(train("b.zarr", 1024 * values)["weights"], first["weights"])


def test_the_command_names_its_store_and_reruns_safely(cli):
    write_eddy(cli.folder / "a.zarr", (10, 10))
    command = ["diano-train", "-", "--task", "fuse", "--learn", "rho", "--epochs", 1, "--seed", 3]
    done = cli(*command, stdin="a.zarr")
    assert done.stdout == "a.diano-fuse-learndensity-e1-s3.zarr\n"
    assert "not physical" in done.stderr
    assert "the training mean instead" in done.stderr
    again = cli.json(*command, stdin="a.zarr")
    assert again["reused"]
    assert again["coefficients"]["latent_density"] != 1.06
    assert set(again["rrmse"]) == set(again["mse"]) == {"all", "train", "validation", "test"}
    refusal = cli.error("diano-train", "a.zarr", "-o", again["store"], code=2)
    assert "other settings" in refusal


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, gate_at):
    store = write_wave(tmp_path / "a.zarr", (10, 10))
    settings = TINY | {"task": "march", "learn": "V", "epochs": 12}
    gate = gate_at(TRAINING_STEP, passes=5)
    script = (
        "import lvmodes, lvmodes.store.checkpoint as c; c._SECONDS_BETWEEN_SAVES = 0;"
        f"import runpy; runpy.run_path('{gate.script}');"
        f"lvmodes.diano_train('a.zarr', 'killed.zarr', **{settings})"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process:
        gate.wait(process)
        process.kill()
    assert any(tmp_path.glob("killed.zarr.partial/*/training.npz"))
    with pytest.raises(DataError, match="unfinished"):
        lvmodes.reconstruct(tmp_path / "killed.zarr")
    resumed = lvmodes.diano_train(store, tmp_path / "killed.zarr", **settings)
    xarray.testing.assert_equal(load(resumed), load(lvmodes.diano_train(store, **settings)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "predict"}, "static, march, reduce, fuse"),
        ({"pde": "stokes"}, "--task static"),
        ({"task": "march", "model": "cno"}, "static only"),
        ({"model": "cno", "compression": 4}, "--compression has no meaning"),
        ({"compression": 3}, "power of 2"),
        ({"fourier_modes": 0}, "positive"),
        ({"task": "march", "compression": 4}, "4 latent nodes along y"),
        ({"task": "march", "pde": "line-z"}, "only x and y"),
        ({"task": "reduce", "pde": "line-x", "collapse": "x"}, "only y"),
        ({"task": "march", "pde": "stokes", "learn": "V"}, "takes viscosity"),
        ({"task": "march", "latent_viscosity": -1}, "0 or more"),
        ({"task": "march", "latent_velocity": [1, 2, 3]}, "one each for x,y"),
        ({"horizon": 4}, "--task march"),
        ({"epochs": 0}, "--epochs must be"),
    ],
)
def test_a_wrong_call_names_its_cause(folder, tmp_path, options, cause):
    with pytest.raises(UsageError, match=cause):
        lvmodes.diano_train(folder / "wave.zarr", tmp_path / "out.zarr", **options)
    assert not list(tmp_path.iterdir())


def test_a_plane_over_y_and_z_is_not_taken_for_x_and_y(tmp_path):
    eddy = load(write_eddy(tmp_path / "a.zarr", (10, 10, 3))).isel(z=1, drop=True)
    eddy.rename(x="y", y="z").to_zarr(store := tmp_path / "b.zarr", consolidated=False)
    assert lvmodes.diano_train(store, task="fuse", **TINY).fields == ["v", "w"]
    for options in ({"task": "reduce"}, {"task": "march", "pde": "line-y"}):
        with pytest.raises(UsageError, match="lies over y and z"):
            lvmodes.diano_train(store, **TINY | options)


def test_one_snapshot_is_too_few_to_march(tmp_path):
    store = write_wave(tmp_path / "a.zarr", (10, 10), TIMES[:1])
    with pytest.raises(UsageError, match="no two training snapshots"):
        lvmodes.diano_train(store, task="march", split=[1, 0, 0], **TINY)


def test_bad_data_is_refused(tmp_path):
    values = wave((10, 10))
    spoilt = np.where(values == values.max(), np.inf, values)
    stores = {
        "no vorticity to learn": ({"vorticity": 0 * values}, TIMES),
        "infinite": ({"vorticity": spoilt}, TIMES),
        "unevenly spaced": ({"vorticity": values}, TIMES + (TIMES > 2)),
    }
    for number, (cause, content) in enumerate(stores.items()):
        store = write_snapshots(tmp_path / f"{number}.zarr", *content)
        with pytest.raises(DataError, match=cause):
            lvmodes.diano_train(store, task="march", **TINY)
    with pytest.raises(DataError, match="Lower --learning-rate"):
        lvmodes.diano_train(store, learning_rate=1e4, **TINY)
    with pytest.raises(lvmodes.ResourceError, match="--memory"):
        lvmodes.diano_train(store, model="nn-ae", memory="20MB")


def test_an_operator_refuses_snapshots_that_it_would_misread(static, marching, tmp_path):
    slower = write_wave(tmp_path / "slower.zarr", (20, 13), 2 * TIMES)
    shifted = load(slower).assign_coords(x=np.linspace(1, 2, 20))
    shifted.to_zarr(tmp_path / "shifted.zarr", consolidated=False)
    cases = {
        "0.2 apart": (marching, slower),
        "another box": (static, tmp_path / "shifted.zarr"),
        "trained in 2D": (static, write_wave(tmp_path / "solid.zarr", (5, 5, 5))),
        "lacks vorticity": (static, write_eddy(tmp_path / "eddy.zarr", (20, 13))),
    }
    for cause, arguments in cases.items():
        with pytest.raises(DataError, match=cause):
            lvmodes.reconstruct(*arguments)
    for cause, options in {"marches": {"steps": 3}, "no --modes": {"rank": 2}}.items():
        with pytest.raises(UsageError, match=cause):
            lvmodes.reconstruct(static, **options)
    with pytest.raises(UsageError, match="not beside it"):
        lvmodes.reconstruct(shutil.copytree(static, tmp_path / "moved.zarr"))
