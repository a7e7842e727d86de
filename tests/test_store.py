"""Stores are whole or an error, and rerunning a command is safe."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray
import zarr
from hypothesis import given
from hypothesis import strategies as st
from meshes import write_series
from stores import load

import lvmodes
from lvmodes.store.array import StoredArray
from lvmodes.store.lease import Lease


@pytest.fixture
def store(tmp_path):
    files = write_series(tmp_path / "run")
    return lvmodes.interpolate(files, tmp_path / "data.zarr", shape=[8, 9, 10]).store


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@given(data=st.data(), dtype=st.sampled_from(["float32", "float64", "bool", "int8"]))
def test_any_region_reads_as_zarr_reads_it(tmp_path_factory, data, dtype):
    shape = data.draw(st.lists(st.integers(1, 9), min_size=1, max_size=3).map(tuple))
    chunk = tuple(data.draw(st.integers(1, size)) for size in shape)
    shard = tuple(size * data.draw(st.integers(1, 3)) for size in chunk)
    region = tuple(slice(*sorted(data.draw(st.integers(0, n)) for _ in "ab")) for n in shape)
    values = np.random.default_rng(0).integers(0, 3, shape).astype(dtype)
    path = tmp_path_factory.mktemp("array") / "a"
    lease = Lease(path.parent)
    lease.take()
    array = StoredArray.create(path, "xyz"[: len(shape)], shape, dtype, shard, chunk, lease)
    for number in np.ndindex(*(-(-n // s) for n, s in zip(shape, shard, strict=True))):
        corner = np.multiply(number, shard).tolist()
        array.write_shard(corner, values[tuple(map(slice, corner, np.add(corner, shard)))])
    assert np.array_equal(array.read(region), values[region])
    assert np.array_equal(zarr.open_array(path, mode="r")[...], values)


@pytest.mark.parametrize("member", ["v/c.1.0.0.0", "mask/c.2.0.0.0", "time/c.0"])
def test_a_missing_empty_cut_or_flipped_chunk_is_an_error(store, member):
    file = store / member
    whole = file.read_bytes()
    flips = np.random.default_rng(0).integers(8 * len(whole), size=20)
    number = int.from_bytes(whole, "little")
    flipped = [(number ^ (1 << int(bit))).to_bytes(len(whole), "little") for bit in flips]
    for content in [None, b"", whole[:-1], *flipped]:
        file.unlink() if content is None else file.write_bytes(content)
        with pytest.raises(lvmodes.DataError, match=f"{member} .*the store is damaged"):
            lvmodes.pod(store)
    assert not list(store.parent.glob("*pod*"))


def test_a_rerun_does_not_accept_a_damaged_output(store):
    modes = lvmodes.pod(store).store
    next((modes / "modes").glob("c.*")).write_bytes(b"")
    with pytest.raises(lvmodes.DataError, match="is empty or cut short"):
        lvmodes.pod(store)
    assert not lvmodes.pod(store, force=True).reused and lvmodes.mac(modes).rank == 1


def test_whole_shards_of_another_snapshot_are_not_accepted(store):
    shutil.copyfile(store / "w/c.0.0.0.0", store / "w/c.1.0.0.0")
    with pytest.raises(lvmodes.DataError, match="has changed since it was written"):
        lvmodes.pod(store)


@pytest.mark.parametrize("change", [lambda text: "", lambda text: text.replace("finished", "done")])
def test_force_replaces_a_store_whose_record_is_damaged(store, change):
    record = lvmodes.pod(store).store / "zarr.json"
    record.write_text(change(record.read_text()))
    with pytest.raises(lvmodes.DataError, match="the store is damaged"):
        lvmodes.pod(store)
    assert lvmodes.mac(lvmodes.pod(store, force=True)).rank == 1


def test_force_keeps_what_a_user_added_to_a_store_and_files_that_are_no_results(cli, store):
    modes = lvmodes.pod(store).store
    (modes / "notes.txt").write_text("mine")
    assert "holds notes.txt" in cli.error("pod", store, "--force", code=2)
    assert "not a saved result" in cli.error(
        "mac", modes, "-o", "run/result_010.vtu", "--force", code=2
    )


def test_the_same_request_returns_and_another_needs_force(store):
    before, out = contents(store), store.with_name("out.zarr")
    lvmodes.pod(store, out)
    written = contents(out)
    assert lvmodes.pod(store, out, workers=1, memory="500MB").reused
    with pytest.raises(lvmodes.UsageError, match=r"other settings .*center none, not mean"):
        lvmodes.pod(store, out, center="mean")
    assert contents(out) == written
    assert lvmodes.pod(store, out, center="mean", force=True).center == "mean"
    assert contents(store) == before


def test_stores_can_be_moved_and_copied(store, tmp_path):
    modes = lvmodes.pod(store).store
    (elsewhere := tmp_path / "elsewhere").mkdir()
    for path in (store, modes):
        shutil.copytree(path, elsewhere / path.name, copy_function=shutil.copyfile)
        shutil.rmtree(path)
    assert lvmodes.pod(elsewhere / store.name).reused


def test_force_never_replaces_an_input_or_other_peoples_files(store, tmp_path):
    before = contents(tmp_path)
    for output in (
        store,
        store / "inner.zarr",
        tmp_path,
        tmp_path / "run",
        *tmp_path.glob("run/*"),
    ):
        with pytest.raises(lvmodes.UsageError, match="Choose another -o"):
            lvmodes.pod(store, output, force=True)
    assert contents(tmp_path) == before


def test_two_commands_at_one_output_both_succeed(store):
    command = [sys.executable, "-m", "lvmodes", "pod", store, "--json"]
    jobs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    assert sorted(json.loads(job.communicate()[0])["reused"] for job in jobs) == [False, True]


def test_a_later_format_is_refused(store):
    metadata = json.loads((store / "zarr.json").read_text())
    metadata["attributes"]["lvmodes"]["format_version"] += 1
    (store / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(lvmodes.DataError, match="Upgrade lvmodes"):
        lvmodes.pod(store)


def test_a_part_of_our_store_saved_with_xarray_is_a_snapshot_store(store):
    part = load(store).isel(time=[0, 2]).drop_encoding()
    part.to_zarr(store.with_name("part.zarr"), consolidated=False)
    result = lvmodes.pod(store.with_name("part.zarr"))
    energy = sum(float((part[name].astype(float) ** 2).sum()) for name in "uvw")
    assert result.split == [2, 0, 0] and result.singular_values == pytest.approx([energy**0.5])


def walled(names="uv"):
    """A dataset whose fluid grows along x, and its fields with 0 at the ghost nodes."""
    dims = ("time", "x", "y")
    mask = np.indices((4, 6, 5))[1] < np.arange(2, 6)[:, None, None]
    values = np.random.default_rng(0).uniform(1, 2, (len(names), *mask.shape)) * mask
    fields = {name: (dims, field) for name, field in zip(names, values, strict=True)}
    return xarray.Dataset(fields | {"mask": (dims, mask)}), values


def test_a_mask_that_lost_its_mean_with_the_fields_is_refused(tmp_path):
    data, _ = walled()
    (data - data.mean("time")).to_zarr(tmp_path / "a.zarr", consolidated=False)
    with pytest.raises(lvmodes.DataError, match=r"mask of .* has negative values"):
        lvmodes.pod(tmp_path / "a.zarr")


@pytest.mark.parametrize("version", [2, 3])
def test_packed_values_may_mark_ghosts_with_0(tmp_path, version):
    (data, values), path = walled(), tmp_path / "a.zarr"
    packing = {"dtype": "u2", "scale_factor": 1e-4, "add_offset": -3.0, "_FillValue": 0}
    data[["u", "v"]].where(data["mask"]).to_zarr(
        path, encoding=dict.fromkeys("uv", packing), zarr_format=version, consolidated=False
    )
    expected = np.linalg.svd(values.swapaxes(0, 1).reshape(4, -1), compute_uv=False)
    assert lvmodes.pod(path).singular_values == pytest.approx(expected, rel=1e-3)


def test_the_fields_of_a_users_store_come_in_a_fixed_order(tmp_path):
    walled("bpvau")[0].to_zarr(tmp_path / "a.zarr", consolidated=False)
    assert lvmodes.export(tmp_path / "a.zarr", tmp_path / "a.npz").fields == list("uvpab")


def test_a_modal_store_has_the_documented_arrays(store):
    data = load(lvmodes.pod(store, center="mean"))
    assert {name: array.dims for name, array in data.data_vars.items()} == {
        "modes": ("mode", "field", "x", "y", "z"),
        "mean": ("field", "x", "y", "z"),
        "chronos": ("time", "mode"),
        "singular_values": ("mode",),
        "scale": ("field",),
        "split": ("time",),
    }
    assert data.attrs["lvmodes"]["inputs"]["names"] == ["data.zarr"]
