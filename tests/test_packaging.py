"""The wheel and the sdist work away from the checkout, and declare what they import."""

import ast
import os
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import zipfile
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from stores import write_matrix

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
LOADED_BY_NAME = {"zarrs"}


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def names(requirements):
    """Of those that apply here without an extra."""
    parsed = map(Requirement, requirements)
    wanted = (one for one in parsed if not one.marker or one.marker.evaluate({"extra": ""}))
    return {canonicalize_name(one.name) for one in wanted}


def imported_distributions(files):
    modules = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_text()))):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module)
    tops = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"lvmodes"}
    owners = packages_distributions()
    return {canonicalize_name(owners.get(top, [top])[0]) for top in tops}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, as pip would build it, but with this environment's hatchling."""
    folder = tmp_path_factory.mktemp("dist")
    build = (sys.executable, "-m", "hatchling", "build", "-d", folder, "-t")
    run(*build, "sdist", cwd=ROOT)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as sdist:
        sdist.extractall(folder / "source", filter="data")
    run(*build, "wheel", cwd=next((folder / "source").iterdir()))
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (file for file in (ROOT / "lvmodes").rglob("*") if "__pycache__" not in file.parts)
    assert packed == {str(file.relative_to(ROOT)) for file in files if file.is_file()}
    assert {"lvmodes/sample/ventricle.npz", "lvmodes/reporting/templates/page.html"} < packed


def test_the_sdist_leaves_out_what_a_user_made_in_the_checkout(wheel, tmp_path):
    source = next((wheel.parent / "source").iterdir())
    (source / "patient.vtu").write_text("private")
    run(sys.executable, "-m", "hatchling", "build", "-d", tmp_path, "-t", "sdist", cwd=source)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        tops = {Path(name).parts[1] for name in sdist.getnames()}
    assert {"lvmodes", "tests", "docs", "Makefile"} < tops and "patient.vtu" not in tops


def test_the_installed_wheel_runs_the_demo(wheel, tmp_path):
    site, work = tmp_path / "site", tmp_path / "work"
    work.mkdir()
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    away = {"cwd": work, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = run(sys.executable, "-c", "import lvmodes; print(lvmodes.__file__)", **away)
    assert Path(where.strip()).is_relative_to(site)
    assert (work / run(site / "bin" / "lvmodes", "demo", **away).strip()).is_dir()
    assert "data:image/" in (work / "lvmodes-demo" / "report.html").read_text()


def test_the_dependencies_are_what_the_source_imports():
    cluster = ROOT / "lvmodes" / "cluster.py"
    core = imported_distributions(set((ROOT / "lvmodes").rglob("*.py")) - {cluster})
    assert core | LOADED_BY_NAME == names(PROJECT["dependencies"])
    assert imported_distributions([cluster]) - core == names(EXTRAS["cluster"])


def test_the_constraints_pin_all_that_make_installs():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pinned = names(line for line in lines if not line.startswith("#"))
    installed = names([*PROJECT["dependencies"], *EXTRAS["cluster"], *EXTRAS["dev"]]) - {"lvmodes"}
    # What torch needs depends on its build: one for CUDA brings NVIDIA's libraries.
    needed = {name for one in installed - {"torch"} for name in names(requires(one) or [])}
    assert (installed | needed | names(EXTRAS["bench"])) - pinned == set()


def test_a_scheduler_without_dask_gives_the_line_that_installs_it(tmp_path):
    site = tmp_path / "site"  # this environment, less the cluster extra
    site.mkdir()
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if package.name not in names(EXTRAS["cluster"]):
            (site / package.name).symlink_to(package)
    store = write_matrix(tmp_path / "a.zarr", np.eye(3, 8), (2, 2))
    command = [sys.executable, "-S", "-m", "lvmodes", "pod", store]
    without = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{site}"}}
    done = subprocess.run([*command, "--scheduler", "a.json"], capture_output=True, **without)
    assert done.returncode == 2 and done.stderr.endswith(b" -m pip install distributed\n")
    assert run(*command, **without).endswith("a.pod.zarr\n")
