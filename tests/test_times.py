"""Which snapshots go into a store, and at what times."""

import numpy as np
import pytest
from meshes import box, errors, linear, with_flow, write_series
from stores import load

import lvmodes

SMALL = {"shape": [5] * 3}


def renamed(folder, names):
    for file, name in zip(write_series(folder, range(1, len(names) + 1)), names, strict=True):
        file.rename(file.with_name(f"{name}.vtu"))
    return str(folder / "*.vtu")


@pytest.mark.parametrize(
    ("names", "times", "is_step"),
    [
        (["r_9", "r_10", "r_100"], [9, 10, 100], True),
        (["r_0.25", "r_0.5"], [0.25, 0.5], False),
        (["r_0.000", "r_0.010", "r_0.020"], [0, 0.01, 0.02], False),
        (["r_0.5", "r_1", "r_1.5"], [0.5, 1, 1.5], False),
        (["lv2.9", "lv2.10", "lv2.11"], [9, 10, 11], True),
        (["r_5e-05", "r_0.0001", "r_0.00015"], [5e-5, 1e-4, 1.5e-4], False),
        (["r_010_3d", "r_020_3d"], [10, 20], True),
        (["r-90-0.45", "r-100-0.5", "r-110-0.55"], [0.45, 0.5, 0.55], False),
    ],
)
def test_order_is_by_number_and_never_by_spelling(tmp_path, names, times, is_step):
    result = lvmodes.interpolate(renamed(tmp_path, names), **SMALL)
    assert result.times.tolist() == times and result.time_is_step == is_step
    assert np.diff(load(result)["p"][:, 2, 2, 2]).min() > 0
    assert ("counts steps" if is_step else "names are taken as the time") in result.notes[0]


@pytest.mark.parametrize(
    "names",
    [
        ["healthy_1", "healthy_2", "dilated_3"],
        ["r_10", "r_20", "r_20 (1)"],
        ["r1_0.1", "r1_0.2", "r2_0.3"],
    ],
)
def test_a_glob_never_merges_runs_by_their_names(tmp_path, names):
    with pytest.raises(lvmodes.UsageError, match="several series"):
        lvmodes.interpolate(renamed(tmp_path, names))


def test_stored_times_order_files_and_join_a_restart_but_not_two_runs(tmp_path):
    def stamp(mesh, step):
        mesh.field_data["TimeValue"] = np.array([times[step]], np.float32)

    times = {1: 0.2, 2: 0.1, 3: 0.3, 4: 0.4}
    first = write_series(tmp_path, (1, 2), name="run_{}.vtu", edit=stamp)
    result = lvmodes.interpolate([*first, *write_series(tmp_path, (3, 4), edit=stamp)], **SMALL)
    assert (
        result.times.tolist() == [0.1, 0.2, 0.3, 0.4]
        and "joins run_*.vtu, result_*" in result.notes[0]
    )
    assert np.abs(errors(load(result), lambda points: 2 * linear(points))).max() < 4e-6
    times[3] = 0.15
    with pytest.raises(lvmodes.UsageError, match="several series"):
        lvmodes.interpolate([*first, *write_series(tmp_path, (3, 4), edit=stamp)])


def test_dt_refuses_a_small_change_of_the_save_interval(tmp_path):
    with pytest.raises(lvmodes.DataError, match="120 apart, against the usual 100"):
        lvmodes.interpolate(write_series(tmp_path, (100, 200, 300, 400, 520)), dt=0.1)


def test_a_missing_snapshot_and_a_missing_time_are_noted(tmp_path):
    def stamp(mesh, step):
        if step != 2:
            mesh.field_data["TimeValue"] = [step / 10]

    notes = lvmodes.interpolate(write_series(tmp_path, (1, 2, 4, 5), edit=stamp), **SMALL).notes
    assert "2.vtu, so the time axis counts steps" in notes[0] and "from 2 to 4" in notes[1]


def test_a_range_and_a_stride_keep_the_times_of_the_whole_run(cli):
    def wide_at_first(mesh, step):
        mesh["Displacement"] = mesh.points * (step < 3)

    write_series(cli.folder / "run", range(10), edit=wide_at_first)
    result = cli.json(
        "interpolate",
        "run",
        "--dt",
        "0.1",
        "--time-range",
        "0.3,",
        "--stride",
        "3",
        "--spacing",
        "0.25",
    )
    assert result["times"] == pytest.approx([0.3, 0.6, 0.9]) and result["shape"] == [6, 6, 6]
    data = load(cli.folder / result["store"])
    assert np.abs(errors(data, lambda points: 6 * linear(points), time=1)).max() < 1e-5
    assert "run from 0 to 9" in cli.error("interpolate", "run", "--time-range", "20,30", code=2)


def test_resampling_is_exact_for_a_flow_that_is_linear_in_time(tmp_path):
    files = write_series(tmp_path, (0, 3, 4, 9, 12))
    result = lvmodes.interpolate(files, solver_dt=0.1, resample=0.25, **SMALL)
    assert result.times == pytest.approx([0, 0.25, 0.5, 0.75, 1])
    data = load(result)
    for index, time in enumerate(result.times):
        assert (
            np.abs(errors(data, lambda points, t=time: 10 * t * linear(points), index)).max() < 3e-5
        )
    assert not any("bridges" in note for note in result.notes)
    gappy = lvmodes.inspect(write_series(tmp_path / "gappy", (1, 2, 3, 7, 8)), resample=1)
    assert "between 3 and 7" in gappy.notes[-1]
    assert lvmodes.spectra(lvmodes.pod(result)).frequency[1] == pytest.approx(0.8)


def test_resampling_a_moving_wall_never_blends_in_a_ghosts_zero(tmp_path):
    def growing(mesh, step):
        mesh["Displacement"], mesh["Pressure"] = (
            mesh.points * [step / 10, 0, 0],
            np.full(mesh.n_points, 7.0),
        )

    result = lvmodes.interpolate(
        write_series(tmp_path, (0, 10), edit=growing), resample=2, spacing=0.25
    )
    data = load(result)
    assert result.mask_volume.tolist() == [1, 1, 1, 2, 2, 2]
    assert np.array_equal(data["p"], 7 * data["mask"])


def test_svposts_combined_file_is_a_series(tmp_path):
    mesh = box("inverted_tetra", 2)
    for step in (100, 0, 50):
        values = step * linear(mesh.points)
        mesh[f"average_pressure_{step:05d}"] = 0 * values[:, 3]
        mesh[f"velocity_{step:05d}"], mesh[f"pressure_{step:05d}"] = values[:, :3], values[:, 3]
        mesh[f"displacement_{step:05d}"] = mesh.points
    mesh.save(tmp_path / "all_results.vtu")
    with_flow(mesh).extract_surface(algorithm="dataset_surface").save(
        tmp_path / "average_result.vtp"
    )
    result = lvmodes.interpolate(tmp_path, tmp_path / "a.zarr", solver_dt=0.01, **SMALL)
    assert result.times.tolist() == [0, 0.5, 1] and result.meshes == 1
    assert np.abs(errors(load(result), lambda points: 50 * linear(points), 1)).max() < 1e-4
    assert any("initial guess" in note for note in result.notes)


def test_a_column_of_times_dates_a_list_of_points(tmp_path):
    def write(name, *times):
        points = np.vstack([box("tetra", 2).points * (1 + time) for time in times])
        table = np.column_stack(
            [np.repeat(times, len(points) // len(times)), points, linear(points)]
        )
        np.savetxt(tmp_path / name, table, header="Time x y z u v w p", comments="")
        return tmp_path / name

    files = [write(f"a_{i}.txt", time) for i, time in enumerate([0.1, 0.5, 0.2])]
    found = lvmodes.inspect(files)
    assert found.times == [0.1, 0.2, 0.5] and not found.time_is_step
    assert "evenly spaced" in lvmodes.inspect(files, dt=0.1).problems[0]
    assert "runs from 0.1 to 0.2" in lvmodes.inspect(write("b.txt", 0.1, 0.2)).problems[0]


def test_a_restart_in_another_folder_may_continue_a_run_but_not_overlap_it(tmp_path):
    first, second = write_series(tmp_path / "a", (10, 30)), write_series(tmp_path / "b", (20, 40))
    assert "overlap in time" in lvmodes.inspect([*first, *second]).problems[0]
    assert lvmodes.inspect([first[0], *second]).times == [10, 20, 40]


def test_one_snapshot_of_a_displaced_series_is_not_displaced_again(tmp_path):
    def displaced(mesh, step):
        mesh["Displacement"] = step * np.array(mesh.points)
        mesh.points = mesh.points + mesh["Displacement"]

    files = write_series(tmp_path / "run", (1, 2), edit=displaced)
    whole = lvmodes.inspect(files).problems
    assert whole and lvmodes.inspect(files, time_range=[2, 2]).problems == whole[-1:]
