"""The options that say how solver files are read, which `interpolate` and `inspect` share."""

from typing import Annotated

from typer import Option

Shape = Annotated[
    str | None,
    Option(metavar="NX,NY[,NZ]", help="Nodes along each axis.  [default: to suit the mesh]"),
]
Spacing = Annotated[float | None, Option(metavar="H", help="The distance between nodes.")]
Bounds = Annotated[
    str | None,
    Option(metavar="X0,X1,Y0,Y1[,Z0,Z1]", help="The first and the last node of each axis."),
]
Dt = Annotated[float | None, Option(metavar="T", help="The time from one snapshot to the next.")]
SolverDt = Annotated[
    float | None, Option(metavar="T", help="The solver's time step: time is this times the step.")
]
TimeRange = Annotated[
    str | None,
    Option(metavar="T0,T1", help="Keep these times and those between. Either may be empty."),
]
Stride = Annotated[int, Option(metavar="N", help="Keep every Nth snapshot.")]
Resample = Annotated[
    float | None, Option(metavar="T", help="Interpolate onto even times, this far apart.")
]
Zones = Annotated[
    str | None, Option(metavar="NAMES", help="The fluid's cell zones, parts or Domain_ID values.")
]
Motion = Annotated[
    str, Option(metavar="auto|fixed|moving", help="Whether the mesh moves, if the files mislead.")
]
Displacement = Annotated[
    str | None,
    Option(metavar="NAME", help="The array that moves the mesh.  [default: Displacement]"),
]
Wall = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="The boundary of a list of points: a surface or a mesh, or a glob of one per file.",
    ),
]
LengthScale = Annotated[
    float, Option(metavar="F", help="Multiply the coordinates: 0.01 turns cm into m.")
]
VelocityScale = Annotated[float, Option(metavar="F", help="Multiply the velocity.")]
