"""POD against LAPACK and against sums that are written out here."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stores import as_matrix, load, mode_matrix, with_singular_values, write_matrix, write_snapshots

import lvmodes

SHAPE = (12, 10)
COLUMNS = 2 * 12 * 10


def cycles(count=5, phases=8, seed=0):
    """A periodic flow with noise, in a fluid that grows and shrinks. The period is 0.8."""
    rng = np.random.default_rng(seed)
    beat = np.tile(rng.normal(1, 1, (3, phases, *SHAPE)), (1, count, 1, 1))
    u, v, p = (beat + 0.3 * rng.normal(size=beat.shape)).astype(np.float32)
    reach = 6 + np.arange(count * phases) % phases // 2
    mask = np.broadcast_to(np.arange(SHAPE[0])[:, None] < reach[:, None, None], u.shape)
    return {"u": u * mask, "v": v * mask, "p": 1e4 * p * mask}, mask


@pytest.mark.parametrize("snapshots", [60, 400], ids=["few", "more than values"])
def test_singular_values_down_to_1e_5_agree_with_lapack(tmp_path, snapshots):
    matrix = with_singular_values(np.logspace(0, -4.99, 30), snapshots, COLUMNS).astype(np.float32)
    result = lvmodes.pod(write_matrix(tmp_path / "a.zarr", matrix, SHAPE), tol=1e-5)
    exact = np.linalg.svd(matrix.astype(np.float64), compute_uv=False)
    assert result.singular_values == pytest.approx(exact[:30], rel=1e-5, abs=0)
    modes = mode_matrix(load(result))
    assert np.abs(modes @ modes.T - np.eye(30)).max() < 1e-5


@given(
    seed=st.integers(0, 99),
    snapshots=st.integers(2, 30),
    shape=st.tuples(st.integers(1, 6), st.integers(2, 6)),
    center=st.sampled_from(["none", "mean"]),
    unit=st.sampled_from([1e-12, 1, 1e12]),
)
def test_all_the_modes_rebuild_any_data(tmp_path_factory, seed, snapshots, shape, center, unit):
    matrix = unit * np.random.default_rng(seed).normal(2, 1, (snapshots, 2 * shape[0] * shape[1]))
    store = write_matrix(
        tmp_path_factory.mktemp("pod") / "a.zarr", matrix.astype(np.float32), shape
    )
    data = load(lvmodes.pod(store, tol=0, center=center))
    mean = data["mean"].to_numpy().ravel() if center == "mean" else 0
    assert (
        np.abs(mean + data["chronos"].to_numpy() @ mode_matrix(data) - matrix).max() < 1e-5 * unit
    )


@pytest.mark.parametrize(
    ("option", "rank", "name"),
    [
        ([], 4, "a.pod.zarr"),
        (["--tol", "0.05"], 3, "a.pod-tol0.05.zarr"),
        (["--rank", "2"], 2, "a.pod-r2.zarr"),
        (["--energy", "79%"], 1, "a.pod-e79.zarr"),
        (["--energy", "0.99"], 2, "a.pod-e99.zarr"),
        (["--rank", "9"], 5, "a.pod-r9.zarr"),
    ],
)
def test_truncation_and_the_default_name(cli, option, rank, name):
    values = np.array([1, 0.5, 0.1, 0.01, 0.0005])
    write_matrix(cli.folder / "a.zarr", with_singular_values(values, 20, COLUMNS), SHAPE)
    result = cli.json("pod", "a.zarr", *option)
    assert (result["rank"], result["store"]) == (rank, name)
    assert result["energy"] == pytest.approx(values[:rank] ** 2 / np.sum(values**2), rel=1e-4)
    assert bool(result["notes"]) == (option == ["--rank", "9"])


def test_the_result_does_not_depend_on_workers_or_memory(tmp_path):
    matrix = with_singular_values(np.logspace(0, -3, 20), 50, 2 * 90 * 80).astype(np.float32)
    store = write_matrix(tmp_path / "a.zarr", matrix, (90, 80))
    first, *others = (
        load(lvmodes.pod(store, tmp_path / f"{i}.zarr", rank=20, center="mean", **resources))
        for i, resources in enumerate([{}, {"workers": 1}, {"workers": 5, "memory": "6MB"}])
    )
    assert first["modes"].encoding["chunks"] != others[-1]["modes"].encoding["chunks"]
    for other in others:
        for name in ("modes", "chronos", "singular_values", "mean"):
            assert np.allclose(first[name], other[name], rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("center", ["none", "mean", "phase"])
def test_errors_per_split_equal_those_of_the_stored_reconstruction(tmp_path, center):
    fields, mask = cycles()
    store = write_snapshots(tmp_path / "a.zarr", fields, mask=mask)
    result = lvmodes.pod(store, rank=4, center=center, split=[6, 2, 2], period=0.8)
    assert result.split == [24, 8, 8]
    data, truth = load(result), as_matrix(load(store), "uv")
    phase_mean = np.tile(truth[:24].reshape(3, 8, -1).mean(axis=0), (5, 1))
    centre = {"none": 0, "mean": truth[:24].mean(axis=0), "phase": phase_mean}[center]
    exact = np.linalg.svd((truth - centre)[:24], compute_uv=False)
    assert result.singular_values == pytest.approx(exact[:4], rel=1e-6)
    error = centre + data["chronos"].to_numpy() @ mode_matrix(data) - truth
    fluid = np.tile(mask.reshape(40, -1), 2)
    for part, rows in {"all": slice(40), "train": slice(24), "test": slice(32, 40)}.items():
        ratios = {
            "rrmse": (error, truth),
            "rrmse_fluid": (error * fluid, truth),
            "rrmse_fluctuations": (error, truth - truth[:24].mean(axis=0)),
            "rrmse_phase_mean": (truth - phase_mean, truth),
        }
        for key, (top, bottom) in ratios.items():
            expected = 100 * np.linalg.norm(top[rows]) / np.linalg.norm(bottom[rows])
            assert result.scores[key][part] == pytest.approx(expected, rel=1e-5)
        assert result.mse[part] == pytest.approx(np.mean(error[rows] ** 2), rel=1e-5)


def test_held_out_snapshots_change_nothing_that_is_fitted(tmp_path):
    fields, mask = cycles()
    stores = []
    for name in ("a.zarr", "b.zarr"):
        store = write_snapshots(tmp_path / name, fields, mask=mask)
        options = {"fields": "velocity,pressure", "center": "mean", "split": [6, 2, 2]}
        stores.append(load(lvmodes.pod(store, rank=5, **options)))
        for values in fields.values():
            values[24:] *= 7
    for name in ("modes", "mean", "scale", "singular_values"):
        assert np.allclose(stores[0][name], stores[1][name], rtol=1e-6, atol=1e-9)


def test_the_unit_of_pressure_does_not_change_the_modes(tmp_path):
    fields, mask = cycles()
    results = []
    for unit in (1, 2**-14):
        store = write_snapshots(
            tmp_path / f"{unit}.zarr", fields | {"p": unit * fields["p"]}, mask=mask
        )
        results.append(lvmodes.pod(store, rank=5, fields="velocity,pressure"))
    first, second = map(load, results)
    assert np.allclose(first["modes"], second["modes"], atol=1e-7)
    assert first["scale"].sel(field="u") == first["scale"].sel(field="v")
    assert set(results[0].scores["quantities"]) == {"velocity", "pressure"}


def test_the_summary_names_the_mode_that_is_the_mean(cli):
    wave = np.sin(np.arange(20) * np.pi / 5)[:, None]
    first, second = np.linalg.qr(np.random.default_rng(0).normal(size=(COLUMNS, 2)))[0].T
    write_matrix(cli.folder / "a.zarr", 5 * wave * first + second, SHAPE)
    assert "Mode 2 is the most like the mean flow (MAC 1.00)" in cli("pod", "a.zarr").stderr


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_users_store_in_any_axis_order_with_nan_for_ghosts(tmp_path, zarr_format):
    fields, mask = cycles()
    expected = lvmodes.pod(write_snapshots(tmp_path / "a.zarr", fields, mask=mask), rank=3)
    data = load(tmp_path / "a.zarr").drop_encoding()
    data = data.drop_vars("mask").where(data["mask"]).transpose("y", "time", "x")
    data.to_zarr(tmp_path / "b.zarr", zarr_format=zarr_format, consolidated=False)
    result = lvmodes.pod(tmp_path / "b.zarr", rank=3)
    assert np.allclose(load(result)["modes"], load(expected)["modes"], atol=1e-7)
    assert result.scores["rrmse_fluid"] == pytest.approx(expected.scores["rrmse_fluid"])


def test_modes_summed_in_float32_are_still_orthonormal(tmp_path):
    for weakest in (0.1, 0.03, 0.01):
        values = np.array([1, *np.linspace(2 * weakest, weakest, 9)])
        matrix = with_singular_values(values, 300, COLUMNS).astype(np.float32)
        modes = mode_matrix(load(lvmodes.pod(write_matrix(tmp_path / f"{weakest}", matrix, SHAPE))))
        assert np.abs(modes @ modes.T - np.eye(10)).max() < 2e-6


def test_a_users_store_follows_zarrs_fill_rule_but_a_broken_chunk_is_named(tmp_path):
    fields, _ = cycles()
    encoding = {name: {"chunks": (1, *SHAPE), "fill_value": 0} for name in fields}
    store = write_snapshots(tmp_path / "a.zarr", fields, encoding=encoding)
    (store / "u/c/3/0/0").unlink()
    fields["u"][3] = 0
    exact = np.linalg.norm(np.hstack([fields[name].reshape(40, -1) for name in "uv"]), 2)
    assert lvmodes.pod(store, rank=1).singular_values == pytest.approx([exact], rel=1e-5)
    (store / "v/c/4/0/0").write_bytes(b"not zstd")
    with pytest.raises(lvmodes.DataError, match="v is damaged"):
        lvmodes.pod(store, rank=2)


def test_capital_components_share_one_scale(tmp_path):
    fields, _ = cycles()
    u, v = 100 * fields["u"], fields["v"]
    small, capital = (
        lvmodes.pod(write_snapshots(tmp_path / f"{i}.zarr", named), rank=3)
        for i, named in enumerate([{"u": u, "v": v}, {"U": u, "V": v}])
    )
    assert capital.singular_values == pytest.approx(small.singular_values)


def test_nan_that_cannot_be_ghosts_is_refused(tmp_path):
    fields, _ = cycles()
    fields["v"][3] = np.nan
    with pytest.raises(lvmodes.DataError, match=r"NaN or infinite .* at time 0\.3\. .* in v\."):
        lvmodes.pod(write_snapshots(tmp_path / "a.zarr", fields))
    fields["u"][3] = np.nan
    with pytest.raises(lvmodes.DataError, match=r"all NaN at time 0\.3"):
        lvmodes.pod(write_snapshots(tmp_path / "b.zarr", fields))


@pytest.mark.parametrize(
    ("period", "cause"), [(3.9, "two whole cycles"), (0.05, "under two steps")]
)
def test_a_phase_mean_needs_cycles_of_several_snapshots(tmp_path, period, cause):
    with pytest.raises(lvmodes.UsageError, match=cause):
        lvmodes.pod(
            write_snapshots(tmp_path / "a.zarr", cycles()[0]), center="phase", period=period
        )


def test_bad_data_and_bad_calls_are_explained(cli):
    fields, mask = cycles()
    write_snapshots(cli.folder / "zero.zarr", {name: 0 * fields[name] for name in "uv"})
    fields["v"][3, 0, 0] = np.nan
    write_snapshots(cli.folder / "nan.zarr", fields, mask=mask)
    assert "NaN or infinite values in the fluid at time 0.3" in cli.error("pod", "nan.zarr")
    assert "zero everywhere" in cli.error("pod", "zero.zarr")
    assert "has no field p" in cli.error("pod", "zero.zarr", "--fields", "pressure")
    assert "only one of" in cli.error("pod", "zero.zarr", "--rank", "2", "--tol", "0.1", code=2)
    assert "--period" in cli.error("pod", "zero.zarr", "--center", "phase", code=2)
    assert sorted(path.name for path in cli.folder.iterdir()) == ["nan.zarr", "zero.zarr"]


@pytest.mark.parametrize("level", [0, 1e4])
def test_a_high_level_of_the_pressure_is_noted(tmp_path, level):
    u, v, p = np.random.default_rng(0).normal(size=(3, 8, 5, 6))
    store = write_snapshots(tmp_path / "a.zarr", {"u": u, "v": v, "p": level + p})
    notes = lvmodes.pod(store, fields="velocity,pressure", rank=2).notes
    assert ["has a level of 1e+04" in note for note in notes] == [True] * bool(level)
    assert not lvmodes.pod(store, rank=2).notes
