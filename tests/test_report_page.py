"""A report's page in a browser, and the files that a report may and may not write."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from reports import read, write_waves
from stores import write_snapshots

import lvmodes
from lvmodes.reporting.files import FigureFolder

CHROMIUM = shutil.which("chromium")
QUIET = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
QUIET += "--disable-component-update --disable-sync"
# Opens the page as it is, and writes down what the browser made of it.
OBSERVER = """<iframe src="page.html" onload="
  const page = this.contentDocument;
  document.querySelector('pre').textContent = JSON.stringify({
    widths: [...page.images].map(image => image.naturalWidth),
    addresses: [...page.querySelectorAll('[src], [href]')].map(
      element => (element.getAttribute('src') ?? element.getAttribute('href')).slice(0, 22)),
    requests: this.contentWindow.performance.getEntriesByType('resource').map(one => one.name),
    scripts: page.scripts.length,
    text: page.body.innerText,
  })"></iframe><pre></pre>"""


def in_chromium(folder):
    (folder / "observer.html").write_text(OBSERVER)
    flags = [*QUIET.split(), f"--user-data-dir={folder / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += ["--allow-file-access-from-files", "--dump-dom", (folder / "observer.html").as_uri()]
    done = subprocess.run([CHROMIUM, *flags], capture_output=True, text=True, timeout=120)
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", done.stdout, re.S)[1]))


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
def test_the_page_opens_offline_and_names_stay_text(cli):
    names = ["<script>", "=1+1", "$x^$"]
    values = np.random.default_rng(0).normal(size=(3, 6, 5, 4))
    data = write_snapshots(cli.folder / "<script>.zarr", dict(zip(names, values, strict=True)))
    modes = lvmodes.pod(data, cli.folder / "=1+1.zarr", rank=2, fields=names)
    result = cli.json("report", data, modes.store, "-o", "page.html", "--figures", "out")

    seen = in_chromium(cli.folder)
    assert len(seen["widths"]) == sum(file.endswith(".png") for file in result["files"]) == 7
    assert min(seen["widths"]) > 500
    assert all(one.startswith(("#", "data:image/png;base64,")) for one in seen["addresses"])
    assert seen["requests"] == [] and seen["scripts"] == 0
    assert all(text in seen["text"] for text in ["Snapshots: <script>", "Modes: =1+1", *names])
    assert cli.folder.name not in (cli.folder / "page.html").read_text()
    out = cli.folder / "out"
    assert set(read(out / "_script_.flow.csv")["field"]) == {names[0], "'=1+1", names[2]}
    assert read(out / "errors.csv")["store"] == ["'=1+1"]


@pytest.fixture
def flow(tmp_path):
    """A small store of ours."""
    np.save(tmp_path / "a.npy", np.ones((2, 4, 3, 5), "f4"))
    return lvmodes.import_(
        tmp_path / "a.npy", tmp_path / "a.zarr", axes="time,x,y,z", fields="p"
    ).store


def test_only_the_files_of_a_report_are_replaced_without_force(cli, flow):
    page, out = cli.folder / "page.html", cli.folder / "out"
    page.write_text("<p>mine")
    assert "--force" in cli.error("report", flow, "-o", page, code=2)
    assert page.read_text() == "<p>mine"
    lvmodes.report(flow, output=page, figures=out, force=True)
    lvmodes.report(flow, output=page, figures=out, units="SI")
    assert "(m³)" in (out / "a.history.csv").read_text()

    (out / "a.history.csv").write_text("edited")
    with pytest.raises(lvmodes.UsageError, match=r"a\.history\.csv exists"):
        lvmodes.report(flow, output=page, figures=out)
    assert (out / "a.history.csv").read_text() == "edited"
    assert not list(cli.folder.rglob("*.partial"))


@pytest.mark.parametrize("moves", [0, 1], ids=["before both moves", "between them"])
def test_a_stop_while_a_figure_is_written_needs_no_force(tmp_path, monkeypatch, moves):
    FigureFolder(tmp_path, force=False).write("a.csv", [b"old"])
    allowed = [Path.replace] * moves
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        patch.setattr(Path, "replace", lambda *paths: allowed.pop()(*paths))
        FigureFolder(tmp_path, force=False).write("a.csv", [b"new"])
    FigureFolder(tmp_path, force=False).check(["a.csv"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"output": "a.zarr"}, "is a store or lies inside one"),
        ({"output": "a.zarr/p/page.html"}, "is a store or lies inside one"),
        ({"figures": "a.zarr"}, "is a store or lies inside one"),
        ({"output": "a.npy"}, "ends in .html"),
        ({"figures": "a.npy"}, "is a file"),
        ({"fields": "vorticity"}, "Choose --fields from: p"),
        ({"limits": {"q": 1}}, "Choose --limits from: p"),
        ({"limits": {"p": -1}}, "--limits p must be positive"),
        ({"plane": "y=9"}, "misses the grid"),
        ({"units": "mm"}, "--units takes SI"),
        ({"max_shapes": 0}, "--max-shapes must be positive"),
    ],
)
def test_a_wrong_call_writes_nothing_even_with_force(flow, monkeypatch, options, cause):
    monkeypatch.chdir(flow.parent)
    before = {file: file.stat().st_mtime_ns for file in flow.parent.rglob("*")}
    with pytest.raises(lvmodes.UsageError, match=cause):
        lvmodes.report(flow, force=True, **options)
    assert {file: file.stat().st_mtime_ns for file in flow.parent.rglob("*")} == before


def test_a_damaged_chunk_is_an_error_and_leaves_no_page(cli, flow):
    chunk = flow / "p" / "c.1.0.0.0"
    content = bytearray(chunk.read_bytes())
    content[-6] ^= 1
    chunk.write_bytes(content)
    assert "c.1.0.0.0 fails its checksum" in cli.error("report", flow)
    assert not list(cli.folder.glob("*.html"))


def test_namesakes_on_different_grids_stay_apart_and_need_no_torch(tmp_path):
    stores = []
    for folder, shape in [("one", (12, 8)), ("two", (6, 9))]:
        (tmp_path / folder).mkdir()
        stores.append(lvmodes.pod(write_waves(tmp_path / folder / "a.zarr", shape=shape)).store)
    command = [sys.executable, "-X", "importtime", "-m", "lvmodes", "report", *stores, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    result = json.loads(done.stdout)
    assert {"a.pod.modes.u", "a.pod__2_.modes.u"} <= set(result["contents"])
    assert any("different snapshots" in note for note in result["notes"])
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "matplotlib" in loaded and not {"torch", "numba", "matplotlib.pyplot"} & loaded
