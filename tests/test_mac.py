"""`mac` against its formulas and SciPy's subspace angles."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from stores import load, mode_matrix, with_singular_values, write_matrix, write_snapshots

import lvmodes
from lvmodes.modal.mac import mac_matrix, orthogonality, redundant_pairs
from lvmodes.store import modes
from lvmodes.store.draft import Request
from lvmodes.store.opening import open_snapshots
from lvmodes.store.rerun import produce

SHAPE = (6, 5)


def pod_of(folder, name, matrix, shape=SHAPE, **options):
    return lvmodes.pod(write_matrix(folder / f"{name}.zarr", matrix, shape), **options)


def test_the_measures_on_vectors_at_known_angles():
    vectors = np.array([[2, 0, 0], [-1, np.sqrt(3), 0], [0, 0, 5]])
    mac = mac_matrix(vectors @ vectors.T)
    assert mac[0, 1] == pytest.approx(0.25)
    assert mac_matrix(vectors @ vectors.T, cosine=True)[0, 1] == pytest.approx(0.5)
    assert orthogonality(mac) == pytest.approx(1 - np.linalg.norm(mac - np.eye(3)) / np.sqrt(6))
    assert redundant_pairs(mac) == [(0, 1)]
    assert orthogonality(np.ones((4, 4))) == 0 and orthogonality(np.ones((1, 1))) == 1


def test_pod_is_orthogonal_and_keeps_its_error(cli):
    basis = pod_of(cli.folder, "a", with_singular_values([4, 3, 2, 1], 12, 60), rank=3)
    result = cli.json("mac", basis.store, "-o", "mac.csv")
    assert np.allclose(result["mac"], np.eye(3), atol=1e-12)
    assert result["orthogonality"] == pytest.approx(1) == result["chronos_orthogonality"]
    assert result["live_modes"] == 3 and result["redundant_pairs"] == []
    assert result["rrmse"]["all"] == pytest.approx(100 / np.sqrt(30))
    saved = np.loadtxt(cli.folder / "mac.csv", delimiter=",", skiprows=1)
    assert saved[:, 1:].tolist() == result["mac"]


@pytest.mark.parametrize("cosine", [False, True])
def test_two_stores_give_matches_and_subspace_angles(tmp_path, cosine):
    noise = 0.02 * np.random.default_rng(1).normal(size=(12, 60))
    first = pod_of(tmp_path, "a", with_singular_values([4, 3, 2], 12, 60), rank=3)
    second = pod_of(tmp_path, "b", with_singular_values([2, 4, 3], 12, 60) + noise, rank=4)
    result = lvmodes.mac(first, second, cosine=cosine)
    a, b = mode_matrix(load(first)), mode_matrix(load(second))
    assert np.allclose(result.mac, np.abs(a @ b.T) ** (1 if cosine else 2), atol=1e-6)
    assert [(pair.mode, pair.other_mode) for pair in result.matches] == [(1, 3), (2, 1), (3, 2)]
    assert result.subspace_angles == pytest.approx(np.degrees(subspace_angles(a.T, b.T))[::-1])


@pytest.mark.parametrize("twin_is_live", [True, False])
def test_a_twin_mode_is_redundant_unless_it_is_dead(tmp_path, twin_is_live):
    basis = pod_of(tmp_path, "a", with_singular_values([4, 3, 2], 12, 60), rank=3)
    original, source = modes.Modes(basis), open_snapshots(tmp_path / "a.zarr")

    def write(draft):
        stack = modes.FieldStack(draft, "modes", ("mode", 3), source, original.fields, SHAPE)
        for field in original.fields:
            stack.write(field, tuple(map(slice, (0, 0), SHAPE)), original.read(field)[[0, 1, 0]])
        modes.write_coefficients(draft, source, {"u": 1, "v": 1}, original.chronos, np.zeros(12))
        draft.put("live", ["mode"], [True, True, twin_is_live])
        return original.results

    request = Request("ae-train", modes.KIND, {}, source.fingerprint(1))
    produce(tmp_path / "twin.zarr", request, write, force=False, workers=1)
    result = lvmodes.mac(tmp_path / "twin.zarr")
    assert result.live_modes == 2 + twin_is_live
    assert result.orthogonality == pytest.approx(1 - twin_is_live / np.sqrt(3))
    assert [(pair.mode, pair.other_mode) for pair in result.redundant_pairs] == [
        (1, 3)
    ] * twin_is_live


def test_stores_that_differ_are_noted_or_refused(cli):
    matrix = with_singular_values([4, 3, 2], 12, 60)
    plain = pod_of(cli.folder, "a", matrix).store
    centred = pod_of(cli.folder, "b", matrix, center="mean", split=[2, 1]).store
    turned = pod_of(cli.folder, "c", matrix, SHAPE[::-1]).store
    printed = cli("mac", plain, centred).stdout
    assert "The centring differs" in printed and "The split differs" in printed
    assert "different grids" in cli.error("mac", plain, turned)
    assert "not a modal store" in cli.error("mac", "a.zarr")


def test_a_pressure_in_another_unit_is_noted(tmp_path):
    u, v, p = np.random.default_rng(0).normal(size=(3, 8, *SHAPE))
    first, alike, other = (
        lvmodes.pod(
            write_snapshots(tmp_path / f"{unit}.zarr", {"u": u, "v": v, "p": unit * p}),
            fields="velocity,pressure",
        )
        for unit in (1, 2, 133)
    )
    assert not lvmodes.mac(first, alike).notes
    assert "the pressure is 133 times as large" in lvmodes.mac(first, other).notes[0]
