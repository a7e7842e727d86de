"""ParaView's .pvd: a list of XML files, one for each step, that lie in a folder beside it."""

import struct
from collections.abc import Iterable
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pybase64

from lvmodes.exporting.series import Series
from lvmodes.exporting.vtk_data import Grid, Packed, packed_steps
from lvmodes.fields import AXES

_TYPES = {"float32": "Float32", "float64": "Float64", "uint8": "UInt8"}


def write(series: Series, path: Path) -> None:
    grid, folder = Grid.of(series), path.with_name(f"{path.stem}_steps")
    kind, suffix = ("ImageData", "vti") if grid.is_even else ("RectilinearGrid", "vtr")
    extent, box, nodes = _numbers(grid.extent), "", b""
    if grid.is_even:
        box = f" Origin={_numbers(grid.origin)} Spacing={_numbers(grid.spacing)}"
    else:
        axes = {a: Packed.of(values[:, None]) for a, values in zip(AXES, grid.nodes, strict=True)}
        nodes = b"".join(_section("Coordinates", axes))
    head = _opening(kind) + f"<{kind} WholeExtent={extent}{box}>\n<Piece Extent={extent}>\n"
    folder.mkdir()
    entries = []
    for index, step in enumerate(packed_steps(series)):
        name = f"{folder.name}/{index:06d}.{suffix}"
        with (path.parent / name).open("wb") as file:
            file.write(head.encode())
            for place, arrays in step.items():
                file.writelines(_section(place, arrays))
            file.write(nodes + f"</Piece>\n</{kind}>\n</VTKFile>\n".encode())
        entries.append(f'<DataSet timestep="{series.steps[index]}" file={quoteattr(name)}/>\n')
    text = f"{_opening('Collection')}<Collection>\n{''.join(entries)}</Collection>\n</VTKFile>\n"
    path.write_bytes(text.encode())


def _opening(kind: str) -> str:
    return (
        f'<?xml version="1.0"?>\n<VTKFile type="{kind}" version="1.0" byte_order="LittleEndian" '
        'header_type="UInt64" compressor="vtkZLibDataCompressor">\n'
    )


def _numbers(values: Iterable[float]) -> str:
    return quoteattr(" ".join(map(repr, values)))


def _section(tag: str, arrays: dict[str, Packed]) -> Iterable[bytes]:
    """In base64, which unlike raw bytes leaves the file valid XML."""
    yield f"<{tag}>\n".encode()
    for name, array in arrays.items():
        yield (
            f'<DataArray type="{_TYPES[array.dtype.name]}" Name={quoteattr(name)} '
            f'NumberOfComponents="{array.components}" format="binary">'
        ).encode()
        # One block: the count, the size of a full one, that of a shorter last one, and its own.
        yield pybase64.b64encode(struct.pack("<4Q", 1, array.nbytes, 0, len(array.data)))
        yield pybase64.b64encode(array.data)
        yield b"</DataArray>\n"
    yield f"</{tag}>\n".encode()
