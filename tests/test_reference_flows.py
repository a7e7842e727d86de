"""The whole pipeline on flows whose results others have measured."""

import shutil

import modred
import numpy as np
import pytest
import pyvista as pv
from flows import write_cylinder, write_ventricle
from stores import write_snapshots


def test_the_piv_jet_has_modreds_singular_values_and_scipys_peaks(cli, shared_data):
    with np.load(shared_data / "flows/piv-jet/jet.npz") as jet:
        velocity, times = jet["velocity"], jet["dt"] * np.arange(512)
    write_snapshots(cli.folder / "jet.zarr", {"u": velocity[..., 0], "v": velocity[..., 1]}, times)
    result = cli.json("pod", "jet.zarr", "--center", "mean", "--energy", "90%")
    matrix = velocity.reshape(512, -1).astype(np.float64)
    peer = modred.compute_POD_arrays_snaps_method((matrix - matrix.mean(axis=0)).T, range(1))
    assert result["rank"] == 76
    assert result["singular_values"] == pytest.approx(np.sqrt(peer.eigvals[:76]), rel=1e-5)
    assert result["singular_values"][:2] == pytest.approx([221.676311, 177.282539], rel=1e-5)
    peaks = cli.json("spectra", result["store"], "--segment", "128")["peak_frequency"]
    assert peaks[:4] == pytest.approx([15.625, 31.25, 265.625, 265.625])


def test_the_cylinder_has_its_authors_eigenvalues_and_frequency(cli, shared_data):
    # Every sixth row of the last 16 periods.
    folder = write_cylinder(shared_data, cli.folder / "wake", slice(-894, None, 6))
    grid = ["--spacing", "0.1", "--bounds=-4.95,14.95,-4.95,4.95"]
    store = cli("interpolate", "wake", *grid, "--dt", "0.6").stdout
    shutil.rmtree(folder)
    modes = cli.json("pod", "-", "--center", "mean", "--rank", "8", stdin=store)
    eigenvalues = np.square(modes["singular_values"]) * 0.1**2 / 149
    assert eigenvalues[:2] == pytest.approx([2.69764, 2.61202], rel=0.005)
    peaks = cli.json("spectra", modes["store"])["peak_frequency"]
    assert peaks[::2] == pytest.approx([0.17905, 0.358, 0.537, 0.716], rel=0.002)


@pytest.mark.parametrize("style", ["simvascular", "cells"])
def test_the_ventricles_mask_follows_its_volume_and_mode_1_its_beat(cli, shared_data, style):
    folder = write_ventricle(shared_data, cli.folder / "lv", style)
    options = ["--shape", "64,64,128", "--solver-dt", "5e-4", "--period", "1"]
    result = cli.json("interpolate", "lv", *options)
    shutil.rmtree(folder)
    with np.load(shared_data / "ventricle/ventricle.npz") as archive:
        volumes = [
            pv.UnstructuredGrid({12: archive["cells"]}, at).volume for at in archive["points"]
        ]
        assert result["times"] == pytest.approx(archive["times"])
    assert result["meshes"] == 20
    assert result["mesh_volume"] == pytest.approx(volumes * 10, rel=1e-3)
    assert result["mask_volume"] == pytest.approx(volumes * 10, rel=0.01)
    modes = cli("pod", result["store"], "--center", "mean", "--rank", "3").stdout
    assert cli.json("spectra", "-", stdin=modes)["peak_frequency"][0] == pytest.approx(1)
    shutil.rmtree(cli.folder / result["store"])
