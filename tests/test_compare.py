"""`lvmodes compare`, and the accuracy of the autoencoders on the reference flows."""

import csv
import shutil

import numpy as np
import pytest
from flows import write_cylinder, write_ventricle
from stores import write_snapshots
from waves import write_pulse

import lvmodes
from lvmodes.cli.latex import escape

STUDY = {"ranks": [2, 3], "archs": "lin,vae", "seeds": 2, "epochs": 5, "period": 1}
OPTIONS = ["--ranks=3,2", "--archs=lin,vae", "--seeds=2", "--epochs=5", "--period=1"]


def written(folder):
    """When each store in `folder` was finished."""
    return {file.parent.name: file.stat().st_mtime_ns for file in folder.glob("*/zarr.json")}


def test_the_table_holds_the_figures_of_the_single_commands(tmp_path):
    store = write_pulse(tmp_path / "pulse.zarr")
    runs = [lvmodes.ae_train(store, arch="vae", rank=3, epochs=5, period=1, seed=s) for s in (0, 1)]
    basis = lvmodes.pod(store, rank=3, center="mean", split=(6, 2, 2), period=1)
    before = written(tmp_path)
    result = lvmodes.compare(store, **STUDY)
    assert before.items() < written(tmp_path).items() and len(written(tmp_path)) == 1 + 10
    rows = {(row.method, row.rank): row for row in result.rows}
    assert list(rows) == [(method, r) for r in (2, 3) for method in ("pod", "lin", "vae")]
    assert rows["pod", 3].rrmse == basis.rrmse and rows["pod", 3].rrmse_spread["test"] is None
    assert result.rrmse_phase_mean == basis.scores["rrmse_phase_mean"]
    row, (a, b) = rows["vae", 3], (run.rrmse["test"] for run in runs)
    assert row.stores == [run.store for run in runs]
    assert row.rrmse["test"] == pytest.approx((a + b) / 2)
    assert row.rrmse_spread["test"] == pytest.approx(abs(a - b) / np.sqrt(2))
    assert row.orthogonality == pytest.approx(np.mean([run.orthogonality for run in runs]))


def test_the_formats_agree_and_names_stay_text(cli):
    name = "=50%_a&b.zarr"
    result = lvmodes.compare(write_pulse(cli.folder / name), **STUDY)
    last = result.rows[-1]
    printed = cli("compare", name, *OPTIONS, "-o", "table.tex").stdout
    figure = f"{last.rrmse['test']:.2f} ± {last.rrmse_spread['test']:.2f}"
    assert figure in printed.partition("phase mean")[0].splitlines()[-2]
    latex = (cli.folder / "table.tex").read_text()
    assert r"=50\%\_a\&b.zarr" in latex and figure.replace("±", r"$\pm$") in latex
    assert {line.count(" & ") for line in latex.splitlines() if line.endswith(r"\\")} == {8}
    answer = cli.json("compare", name, *OPTIONS, "-o", "table.csv")
    assert answer["rows"][-1]["rrmse"] == last.rrmse
    with (cli.folder / "table.csv").open() as file:
        *_, record, baseline = csv.DictReader(file)
    assert record["store"] == f"'{name}" and float(record["rrmse_test"]) == last.rrmse["test"]
    assert float(baseline["rrmse_test"]) == result.rrmse_phase_mean["test"]


def test_latex_gets_no_command_from_a_name():
    assert escape("\\input{x}\n\n$^~#") == (
        r"\textbackslash{}input\{x\} \$\textasciicircum{}\textasciitilde{}\#"
    )


def test_force_replaces_only_the_models_of_other_data(tmp_path):
    store = write_pulse(tmp_path / "pulse.zarr")
    study = {"ranks": [2], "archs": ["lin"], "epochs": 5, "folder": tmp_path / "models"}
    first, before = lvmodes.compare(store, **study), written(study["folder"])
    assert lvmodes.compare(store, **study, force=True) == first
    assert written(study["folder"]) == before and len(before) == 2
    shutil.rmtree(store)
    write_pulse(store, seed=1)
    with pytest.raises(lvmodes.UsageError, match="made from other inputs"):
        lvmodes.compare(store, **study)
    again = lvmodes.compare(store, **study, force=True)
    assert all(new.rrmse != old.rrmse for new, old in zip(again.rows, first.rows, strict=True))


@pytest.mark.parametrize(
    "options",
    [
        {"archs": "lin,gan"},
        {"ranks": [5, 0]},
        {"seeds": 0},
        {"beta": -1},
        {"archs": "lin", "beta": 1},
    ],
)
def test_a_wrong_call_is_refused_before_any_training(tmp_path, options):
    store = write_pulse(tmp_path / "pulse.zarr")
    with pytest.raises(lvmodes.UsageError, match=f"--{list(options)[-1]}"):
        lvmodes.compare(store, **options)
    assert list(tmp_path.iterdir()) == [store]


@pytest.fixture(scope="module")
def ventricle(shared_data, tmp_path_factory):
    files = write_ventricle(shared_data, tmp_path_factory.mktemp("ventricle") / "run", "cells")
    return lvmodes.interpolate(files, shape=(24, 24, 48), dt=0.05, period=1, fields="velocity")


def against_pod(store, **options):
    """The test RRMSE over centred POD's, and the whole row, by method and rank."""
    rows = {(row.method, row.rank): row for row in lvmodes.compare(store, **options).rows}
    return {
        key: (row.rrmse["test"] / rows["pod", row.rank].rrmse["test"], row)
        for key, row in rows.items()
    }


def test_dense_models_match_pod_on_the_ventricle(ventricle):
    for (method, _), (ratio, _) in against_pod(
        ventricle, ranks=[5, 40], archs="lin,nonlin"
    ).items():
        assert ratio < (1.1 if method == "nonlin" else 1.02)


def test_ordered_beats_pod_on_the_ventricle_and_stays_orthogonal(ventricle):
    found = against_pod(ventricle, ranks=[2, 5, 40], archs="ordered")
    for rank, limit in {2: 0.6, 5: 0.8, 40: 1}.items():
        ratio, row = found["ordered", rank]
        assert ratio <= limit and row.live_modes == rank and row.largest_mac < 1e-8
        assert min(row.orthogonality, row.chronos_orthogonality) > 0.9999


def test_a_briefly_trained_vae_beats_pod_on_the_ventricle(ventricle):
    assert against_pod(ventricle, ranks=[5], archs="vae", epochs=50)["vae", 5][0] < 0.95


def test_two_ordered_latents_hold_the_cylinders_harmonics(shared_data, tmp_path):
    files = write_cylinder(shared_data, tmp_path / "wake", slice(-400, None, 5))
    store = lvmodes.interpolate(files, spacing=0.25, bounds=(-2, 12, -3, 3), dt=0.5)
    assert against_pod(store, ranks=[2], archs="ordered")["ordered", 2][0] < 0.2


def test_no_model_overfits_the_noisy_jet(shared_data, tmp_path):
    velocity = np.load(shared_data / "flows/piv-jet/jet.npz")["velocity"]
    store = write_snapshots(tmp_path / "jet.zarr", {"u": velocity[..., 0], "v": velocity[..., 1]})
    limits = {"pod": 1, "lin": 1.02, "nonlin": 1.1, "cae": 1.1, "ordered": 1 + 1e-6}
    found = against_pod(store, ranks=[10], archs=list(limits), epochs=60)
    assert all(ratio <= limits[method] for (method, _), (ratio, _) in found.items())


def test_the_parts_of_a_job_array_make_each_model_once(cli):
    store = write_pulse(cli.folder / "pulse.zarr")
    parts = [lvmodes.compare(store, **STUDY, part=(i, 3)) for i in (1, 2)]
    listed = cli("compare", store, *OPTIONS, "--part", "3/3").stdout.split()
    made, before = [*map(str, parts[0].stores + parts[1].stores), *listed], written(cli.folder)
    whole = lvmodes.compare(store, **STUDY)
    assert sorted(made) == sorted(map(str, whole.stores)) and written(cli.folder) == before
    assert not parts[0].rows and len(whole.rows) == 6
    assert "from 1 to N" in cli.error("compare", store, "--part", "0/3", code=2)
    assert "only 10 models" in cli.error("compare", store, *OPTIONS, "--part", "1/11", code=2)
    assert "no table" in cli.error("compare", store, "--part", "1/2", "-o", "t.csv", code=2)
