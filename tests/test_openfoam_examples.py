"""The parts of the cylinder, stenosis and vessel examples that need no OpenFOAM."""

import re
import runpy
from pathlib import Path

import meshio
import numpy as np
import pytest
from stores import load

import lvmodes

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda script: runpy.run_path(EXAMPLES / f"{script}.py")


@pytest.mark.parametrize(
    ("name", "cells", "patches"),
    [
        ("cylinder", 25632, {"inlet", "outlet", "wall", "flat"}),
        ("stenosis", 4800, {"inlet", "outlet", "wall", "flat", "mirror"}),
        ("vessel", 13440, {"inlet", "outlet", "wall"}),
    ],
)
def test_a_case_is_complete_and_scales_with_its_parameter(example, tmp_path, name, cells, patches):
    flow_at, write_case = example(f"{name}/simulate")[name], example("openfoam/case")["write_case"]
    counts = []
    for refine in (1, 2):
        write_case(flow_at(refine, 3), tmp_path)
        mesh = (tmp_path / "system/blockMeshDict").read_text()
        blocks = np.array(re.findall(r"\((\d+) (\d+) (\d+)\) simpleGrading", mesh), int)
        counts.append(blocks.prod(axis=1).sum())
    assert counts == [cells, cells * (8 if name == "vessel" else 4)]
    assert set(re.findall(r"(\w+) \{ type", mesh)) == patches
    assert not any("${" in file.read_text() for file in tmp_path.glob("*/*"))


def test_the_inflow_has_the_papers_reynolds_numbers(example):
    artery = example("openfoam/artery")
    beat = artery["inflow_speed"]().replace(artery["_BREATH"], "1")
    names = {"cos": np.cos, "pi": lambda: np.pi, "time": lambda: np.arange(1000) / 1000}
    reynolds = eval(beat, names) * artery["DIAMETER"] / artery["VISCOSITY"]
    assert [reynolds.mean(), reynolds.max()] == pytest.approx([141, 237], rel=0.01)


def test_half_a_channel_one_cell_thick_becomes_a_whole_2d_one(example, tmp_path):
    x, y, z = np.mgrid[:3, :3, :2].reshape(3, -1).astype(np.float32)
    corners = np.array([0, 6, 8, 2, 1, 7, 9, 3])
    fields = {"U": np.c_[x, -y, 0 * z], "p": x, "vorticity": np.c_[0 * x, 0 * x, y]}
    hexahedra = [("hexahedron", corners + np.array([[0], [2], [6], [8]]))]
    flow = example("stenosis/simulate")["stenosis"](1, 1)
    plane = example("openfoam/case")["convert"](
        meshio.Mesh(np.c_[x, y, z], hexahedra, fields), flow
    )
    plane.write(tmp_path / "flow_0.vtu")
    result = lvmodes.interpolate(
        [tmp_path / "flow_0.vtu"], shape=(5, 8), fields="velocity,pressure,Vorticity"
    )
    assert result.mesh_volume == pytest.approx([8])
    grid = load(result).isel(time=0, x=slice(1, -1), y=slice(1, -1))
    expected = {"u": grid.x, "v": -grid.y, "p": 1.06 * grid.x, "Vorticity": grid.y}
    for name, values in expected.items():
        np.testing.assert_allclose(grid[name] - values, 0, atol=1e-6)


def test_the_strouhal_number_is_resolved_far_below_a_spectral_bin(example):
    times = 0.1 * np.arange(200)
    signal = np.sin(2 * np.pi * 0.1637 * times + 1) + 0.2 * np.sin(6 * np.pi * 0.1637 * times + 3)
    assert example("cylinder/strouhal")["frequency"](times, signal) == pytest.approx(0.1637, 1e-4)
