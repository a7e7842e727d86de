"""Operators on fields of unusual size, and in another unit than that of their training."""

import numpy as np
import pytest
from stores import load, write_snapshots
from test_diano_train import TIMES, TINY, wave, write_eddy

import lvmodes
from lvmodes import DataError


def test_errors_do_not_depend_on_the_unit(tmp_path):
    def errors(power):
        fields = {"vorticity": wave((10, 10), TIMES[:10]) * np.float32(2.0**power)}
        scores = lvmodes.diano_train(write_snapshots(tmp_path / f"{power}.zarr", fields), **TINY)
        return scores.rrmse | {"scaled": scores.scores["mse_scaled"]["all"]}

    assert errors(-82) == pytest.approx(errors(0)) == errors(64)


def test_a_uniform_pressure_leaves_nothing_to_fuse(tmp_path):
    u = wave((10, 10), TIMES[:5])
    store = write_snapshots(tmp_path / "a.zarr", {"u": u, "v": u, "p": np.full(u.shape, 101325.1)})
    with pytest.raises(DataError, match="no pressure to learn"):
        lvmodes.diano_train(store, task="fuse", **TINY)


def test_another_unit_is_refused_where_no_error_would_show_it(tmp_path):
    store = write_eddy(tmp_path / "a.zarr", (10, 10))
    trained, source = lvmodes.diano_train(store, task="fuse", **TINY), load(store)
    for factor in (10, 0.1):
        scaled = source.assign(u=factor * source["u"], v=factor * source["v"])
        scaled.drop_vars("p").to_zarr(other := tmp_path / f"{factor}.zarr", consolidated=False)
        with pytest.raises(DataError, match="Convert it to the training's unit"):
            lvmodes.reconstruct(trained, other)
    scaled.to_zarr(tmp_path / "measured.zarr", consolidated=False)
    assert lvmodes.reconstruct(trained, tmp_path / "measured.zarr").scores
