"""One instant whose fields were written apart, as FEniCS writes each of its functions."""

from collections.abc import Sequence

import numpy as np

from lvmodes.errors import DataError
from lvmodes.readers.frame import Array, Frame, Header, Zones
from lvmodes.readers.mesh import Topology


class JointFrame(Frame):
    """`frames` have one time and one mesh, and other arrays each."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._frames, self._first = frames, frames[0]
        self.file, self.place = self._first.file, self._first.place
        self.files = list(dict.fromkeys(file for frame in frames for file in frame.files))
        self._owners: dict[str, Frame] = {}

    def header(self) -> Header:
        headers = [frame.header() for frame in self._frames]
        widths: dict[str, int] = {}
        for frame, header in zip(self._frames, headers, strict=True):
            if header[:2] != headers[0][:2] or set(widths) & set(header.arrays):
                raise DataError(
                    f"{self.label} and {frame.label} have the same time, but other meshes or the "
                    "same arrays. Give the files of one run."
                )
            widths |= header.arrays
        return headers[0]._replace(arrays=widths, particulars=headers)

    def heed(self, header: Header) -> None:
        for frame, own in zip(self._frames, header.particulars, strict=True):
            frame.heed(own)
            self._owners |= dict.fromkeys(own.arrays, frame)

    def topology(self, zones: Zones) -> Topology:
        return self._first.topology(zones)

    def points(self) -> np.ndarray:
        return self._first.points()

    def zones(self) -> dict[str, str]:
        return self._first.zones()

    def arrays(self, names: Sequence[str], topology: Topology) -> dict[str, Array]:
        return {name: self._owners[name].arrays([name], topology)[name] for name in names}
