"""`inspect` on solver files and on stores."""

import json

import numpy as np
import pytest
from meshes import box, write_series
from stores import write_snapshots

import lvmodes


def test_it_foretells_what_interpolate_does(cli):
    def moving(mesh, step):
        mesh["Displacement"] = mesh.points * step / 500
        mesh["Velocity"], mesh["Pressure"] = np.sin(mesh["Velocity"]), np.sin(mesh["Pressure"])

    write_series(cli.folder / "run", (10, 20, 30, 50, 60), edit=moving)
    options = ["run", "--solver-dt", "0.01", "--shape", "40,40,40"]
    found, made = cli.json("inspect", *options), cli.json("interpolate", *options)
    for key in ("times", "shape", "bounds", "fields", "cells", "meshes"):
        assert found[key] == made[key]
    assert found["motion"] == "moving" and found["gaps"] == [[0.3, 0.5]]
    assert found["arrays"] == {"Velocity": 3, "Pressure": 1, "Displacement": 3}
    size = sum(file.stat().st_size for file in (cli.folder / made["store"]).rglob("*"))
    assert found["disk"] == pytest.approx(size, rel=0.25)
    text = cli("inspect", *options, "--verify").stdout
    assert "0.3 to 0.5" in text and "moving, 5 positions" in text and "no problem" in text


def test_every_damaged_file_is_listed_beside_what_the_others_hold(cli):
    def diverged(mesh, step):
        mesh["Pressure"] *= np.nan if step == 5 else 1

    files = write_series(cli.folder / "run", range(1, 6), edit=diverged)
    files[1].write_bytes(files[1].read_bytes()[:900])
    files[2].write_bytes(b"")
    done = cli("inspect", "run", "--json", code=1)
    found = json.loads(done.stdout)
    assert found["times"] == [1, 4, 5] and found["cells"] == [324, 324]
    assert [problem.split(":")[0] for problem in found["problems"]] == [
        "run/result_002.vtu",
        "run/result_003.vtu",
    ]
    assert "1 more" in done.stderr.splitlines()[-1]
    assert (
        "result_005.vtu: p is NaN" in lvmodes.inspect(cli.folder / "run", verify=True).problems[2]
    )


def test_domains_are_shown_before_one_is_chosen(tmp_path):
    def domains(mesh, step):
        mesh.cell_data["Domain_ID"] = 1 + (np.arange(mesh.n_cells) >= 20)

    found = lvmodes.inspect(write_series(tmp_path, kind="hexahedron", edit=domains))
    assert found.zones == {"1": "20 cells", "2": "7 cells"} and found.times == [10, 20, 30]
    assert len(found.problems) == 1 and "Choose --zones" in found.problems[0]


def test_a_real_fluent_pair(shared_data):
    found = lvmodes.inspect(shared_data / "fluent/cff-6dof-moving")
    assert (
        found.zones["fluid"] == "fluid, 22766 cells" and found.zones["circle"] == "solid, 248 cells"
    )
    assert found.points == 11991 and found.volume == pytest.approx(0.975057378)
    assert found.extent == pytest.approx([-0.45, 0.55, -0.82954806, 0.17045194])


def test_a_store_shows_its_content_and_origin(cli):
    data = lvmodes.interpolate(write_series(cli.folder / "run"), shape=[5, 6, 7], dt=0.5)
    modes = lvmodes.pod(data, rank=1)
    found = cli.json("inspect", "-", "--verify", stdin=str(modes.store))
    assert (
        found["kind"] == "modal"
        and found["fields"] == list("uvw")
        and found["times"] == [0, 0.5, 1]
    )
    assert found["arrays"]["modes"] == {"mode": 1, "field": 3, "x": 5, "y": 6, "z": 7}
    assert found["provenance"]["settings"]["rank"] == 1
    assert "result_010.vtu, result_020.vtu" in cli("inspect", data.store).stdout


def test_verify_finds_every_bad_chunk_even_in_fields_that_pod_skips(tmp_path):
    store = lvmodes.interpolate(write_series(tmp_path), shape=[5, 6, 7]).store
    (store / "u/c.0.0.0.0").unlink()
    content = bytearray((store / "p/c.2.0.0.0").read_bytes())
    content[60] ^= 1
    (store / "p/c.2.0.0.0").write_bytes(content)
    missing, flipped = lvmodes.inspect(store, verify=True).problems
    assert "u/c.0.0.0.0 is missing" in missing and "p/c.2.0.0.0 fails its checksum" in flipped


def test_a_users_store_and_an_unfinished_one(tmp_path):
    store = write_snapshots(tmp_path / "a.zarr", {"u": np.ones((4, 3, 2), "f4")})
    found = lvmodes.inspect(store, verify=True)
    assert (found.shape, found.provenance, found.problems) == ([3, 2], None, [])
    (store / "u/c/0/0/0").write_bytes(b"broken")
    assert "u is damaged" in lvmodes.inspect(store, verify=True).problems[0]
    store.rename(tmp_path / "a.zarr.partial")
    assert "is unfinished" in lvmodes.inspect(store).problems[0]


def test_the_current_folder_is_an_input_like_any_other(cli):
    write_series(cli.folder)
    assert cli.json("inspect", ".")["times"] == [10, 20, 30]


def test_an_xdmf_function_lies_on_the_mesh_that_it_includes(tmp_path):
    """As DOLFINx orders them: a mesh written later comes after the function's collection."""

    def item(values, kind="Float"):
        shape, text = (" ".join(map(str, row)) for row in (values.shape, values.ravel()))
        return f'<DataItem Dimensions="{shape}" NumberType="{kind}">{text}</DataItem>'

    def link(name, what):
        return f"""<xi:include xpointer="xpointer(/Xdmf/Domain/Grid[@Name='{name}']/{what})"/>"""

    mesh, meshes, steps = box("tetra", 2), [], ""
    cells = mesh.cells_dict[10]
    for k in (1, 2):
        meshes.append(
            f'<Grid Name="m{k}"><Topology Type="Tetrahedron">{item(cells, "Int")}</Topology>'
            f"<Geometry>{item(k * mesh.points)}</Geometry></Grid>"
        )
        steps += (
            f'<Grid>{link(f"m{k}", "*[self::Topology or self::Geometry]")}<Time Value="{k}"/>'
            f'<Attribute Name="u">{item(mesh.points)}</Attribute></Grid>'
        )
    tags = f'<Topology Type="Triangle">{item(cells[:, :3], "Int")}</Topology>'
    (tmp_path / "u.xdmf").write_text(
        f'<Xdmf xmlns:xi="https://www.w3.org/2001/XInclude"><Domain>{meshes[0]}'
        f"<Grid>{link('m1', 'Geometry')}{tags}</Grid><Grid>{steps}</Grid>{meshes[1]}"
        "</Domain></Xdmf>"
    )
    found = lvmodes.inspect(tmp_path)
    assert found.motion == "moving" and found.extent == [0, 2] * 3
