"""Time `report` on the sample ventricle at 64 x 64 x 128, against the `interpolate` that made it.

    python tests/benchmarks/report.py [--keep DIR]

The peak memory for two of the five cycles shows whether it grows with the snapshots.
"""

from timing import main, ours, row

from lvmodes import sample

SHORT = 40
GRID = ["--shape", "64,64,128", "--dt", sample.SNAPSHOT_DT, "--period", sample.PERIOD]


def cell(run):
    return f"{run.seconds:.1f} s, {run.megabytes:.0f} MB"


def ventricle(folder):
    files = sample.write_series(folder / "series")
    data, short, modes = (folder / f"{name}.zarr" for name in ("lv", "short", "pod"))
    ours("interpolate", *files[:SHORT], *GRID, "-o", short, repeats=1)
    making = ours("interpolate", *files, *GRID, "-o", data, repeats=1)
    ours("pod", data, "--rank", 40, "-o", modes, repeats=1)
    jobs = {
        f"report, {SHORT} snapshots": [short],
        f"report, {len(files)} snapshots": [data],
        "the same with 40 POD modes": [data, modes],
        "the same with --figures": [data, modes, "--figures", folder / "figures"],
    }
    for work, arguments in jobs.items():
        mine = ours("report", *arguments)
        ratio = f"{making.seconds / mine.seconds:.1f}x"
        row(work, cell(mine), f"interpolate, all snapshots: {cell(making)}", ratio, "")


if __name__ == "__main__":
    main({"ventricle": ventricle})
