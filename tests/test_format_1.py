"""Stores that release 0.1.0 wrote, which every later release must read to the same numbers."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import xarray
from data.make_format_1 import ARCHITECTURES, GROWTH, TIMES, flow, measured
from stores import as_matrix, load, mode_matrix

import lvmodes

ARCHIVE = Path(__file__).parent / "data" / "format-1.tar.xz"
MODELS = ("pod", "dmd", *ARCHITECTURES, "operator")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def exact():
    x, y = 0.05 + 0.1 * np.arange(16), 0.05 + 0.1 * np.arange(10)
    at = np.meshgrid(TIMES, x, y, indexing="ij")
    mask = at[2] < 1.03 - at[1] * 0.7 / 1.6
    arrays = {name: values * mask for name, values in flow(*at).items()} | {"mask": mask}
    dims = ("time", "x", "y")
    return xarray.Dataset(
        {name: (dims, values) for name, values in arrays.items()}, {"time": TIMES, "x": x, "y": y}
    )


@pytest.mark.parametrize("name", ["flow", *MODELS])
def test_each_store_opens_whole(folder, name):
    found = lvmodes.inspect(folder / f"{name}.zarr", verify=True)
    assert (found.problems, found.provenance["format_version"]) == ([], 1)
    assert found.kind == {"flow": "snapshots", "operator": "operator"}.get(name, "modal")
    dataset = xarray.open_zarr(found.store, chunks=None).load()
    assert set(dataset.variables) == set(dataset.attrs["lvmodes"]["arrays"])
    assert not any(array.isnull().any() for array in dataset.values())


def test_the_snapshots_are_the_exact_flow(folder, exact, tmp_path):
    xarray.testing.assert_allclose(load(folder / "flow.zarr"), exact, atol=1e-5)
    with np.load(lvmodes.export(folder / "flow.zarr", tmp_path / "flow.npz").store) as exported:
        tensor = exact[["u", "v", "p"]].to_dataarray().transpose(..., "time").to_numpy()
        assert exported["tensor"] == pytest.approx(tensor, abs=1e-5, rel=1e-5)
        assert (exported["mask"] == exact["mask"].transpose(..., "time")).all()


def test_the_pod_is_that_of_the_exact_flow_less_its_phase_mean(folder, exact):
    pod, cycles = load(folder / "pod.zarr"), as_matrix(exact, "uv").reshape(3, 6, -1)
    assert pod["phase_mean"].to_numpy().reshape(6, -1) == pytest.approx(cycles.mean(0), abs=1e-5)
    _, values, modes = np.linalg.svd((cycles - cycles.mean(0)).reshape(18, -1))
    assert pod["singular_values"].to_numpy() == pytest.approx(values[:1], rel=1e-5)
    assert abs(mode_matrix(pod)[0] @ modes[0]) == pytest.approx(1)


def test_the_dmd_has_the_exact_dynamics(folder, exact, tmp_path):
    dmd = load(folder / "dmd.zarr").sortby("frequency")
    assert dmd["frequency"].to_numpy() == pytest.approx([0, 1, 1], abs=1e-5)
    assert dmd["growth_rate"].to_numpy() == pytest.approx([0, GROWTH, GROWTH], abs=1e-5)
    rebuilt = load(lvmodes.reconstruct(folder / "dmd.zarr", output=tmp_path / "r.zarr").store)
    assert as_matrix(rebuilt, "uv") == pytest.approx(as_matrix(exact, "uv"), abs=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_the_commands_give_the_recorded_numbers(folder, name, tmp_path):
    recorded = json.loads((folder / "recorded.json").read_text())[name]
    found = measured(folder / f"{name}.zarr", tmp_path)
    assert found.keys() == recorded.keys()
    for key, values in recorded.items():
        np.testing.assert_allclose(found[key], values, rtol=1e-4, atol=1e-4, err_msg=key)
