"""The conventions that all commands share, and the demo."""

import os
import shlex
import subprocess
import sys

import pytest
from meshes import write_series
from typer.main import get_command

import lvmodes
from lvmodes.cli import app
from lvmodes.resources import Resources, parse_size

COMMANDS = sorted(get_command(app).commands)


def shell(script, folder):
    function = f'lvmodes() {{ {shlex.quote(sys.executable)} -m lvmodes "$@"; }}; '
    command = ["bash", "-o", "pipefail", "-c", function + script]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def imported_by(arguments, folder):
    command = [sys.executable, "-X", "importtime", "-m", "lvmodes", *arguments]
    lines = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip().split(".")[0] for line in lines.splitlines()}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_an_example_and_a_python_function(cli, command):
    assert f"lvmodes {command}" in cli(command, "--help").stdout.partition("Example")[2]
    assert command.replace("-", "_") in [name.rstrip("_") for name in lvmodes.__all__]


def test_commands_load_only_the_libraries_that_they_use(tmp_path):
    write_series(tmp_path / "run")
    assert "numpy" not in imported_by(["--help"], tmp_path)
    assert not {"torch", "vtkmodules", "h5py"} & imported_by(["interpolate", "run"], tmp_path)
    assert not {"torch", "numba", "xarray"} & imported_by(["pod", "run.zarr"], tmp_path)


@pytest.mark.parametrize("link", ["", "--json"])
def test_stages_pipe_by_path_or_by_json(tmp_path, link):
    write_series(tmp_path / "my [run] é", range(8))
    done = shell(
        f"lvmodes interpolate 'my [run] é' --shape 6,6,6 {link} | lvmodes pod - --tol 1e-3 {link} |"
        " lvmodes spectra - | head -1",
        tmp_path,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Spectra of my [run] é.6x6x6.pod.zarr over 8 snapshots")
    assert "frequencies per step" in done.stdout


def test_a_failure_upstream_fails_the_pipeline(tmp_path):
    done = shell("lvmodes interpolate nowhere | lvmodes pod -", tmp_path)
    assert done.returncode == 2 and done.stdout == ""
    assert "nowhere does not exist" in done.stderr and "stdin, which is empty" in done.stderr


def test_a_terminal_gets_a_bar_with_the_time_left(tmp_path):
    write_series(tmp_path / "run")
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "lvmodes", "interpolate", "run", "--shape", "6,6,6"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=terminal, stdout=subprocess.PIPE, env=environment
    ) as job:
        os.close(terminal)  # so that reading fails if the command ends early
        shown = b""
        while b"the mask has" not in shown and b"Error" not in shown:
            shown += os.read(screen, 4096)
        assert job.stdout.read() == b"run.6x6x6.zarr\n"
    os.close(screen)
    assert b"Interpolating" in shown and b"3/3" in shown and b"left" in shown


def test_the_demo_prints_commands_that_repeat_it(cli):
    first = cli("demo", "my demo")
    commands = [line[2:] for line in first.stderr.splitlines() if line.startswith("$ ")]
    assert [command.split()[1] for command in commands[:2]] == ["interpolate", "pod"]
    assert commands[-1].split()[1] == "report" and (cli.folder / "my demo/report.html").exists()
    repeated = shell(" && ".join(commands), cli.folder)
    assert repeated.returncode == 0 and repeated.stderr.count("is already finished") == 2
    assert lvmodes.spectra(cli.folder / first.stdout.strip()).peak_harmonic[0] == pytest.approx(1)


def test_the_defaults_are_the_jobs_grant(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "300")
    assert Resources.granted() == Resources(workers=1, memory=300 * 2**20)
    assert Resources.granted(3, "1.5GB") == Resources(workers=3, memory=1_500_000_000)
    assert parse_size("2 gib") == 2**31
    with pytest.raises(lvmodes.UsageError, match="--memory takes a size"):
        parse_size("lots")
