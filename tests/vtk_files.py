"""Exports as VTK's own readers see them."""

import numpy as np
import pyvista as pv
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
from vtkmodules.vtkIOHDF import vtkHDFReader


def read_series(path):
    """The times, and a dataset for each."""
    if path.suffix.lower() == ".pvd":
        reader, steps = pv.PVDReader(path), []
        for time in reader.time_values:
            reader.set_active_time_value(time)
            steps.append(reader.read()[0].copy())
        return list(reader.time_values), steps
    reader, steps = vtkHDFReader(), []
    reader.SetFileName(str(path))
    reader.UpdateInformation()
    # A single step has no time.
    times = reader.GetOutputInformation(0).Get(vtkStreamingDemandDrivenPipeline.TIME_STEPS())
    for time in times or [0]:
        reader.UpdateTimeStep(time)
        steps.append(pv.wrap(reader.GetOutputDataObject(0)).copy())
    return list(times or []), steps


def at_points(array, step):
    """The values of a DataArray over space at the places where VTK puts the points of `step`."""
    indices = []
    for axis in array.dims:
        misses = np.abs(step.points[:, "xyz".index(axis[-1]), None] - array[axis].to_numpy())
        assert misses.min(axis=1).max() < 1e-9
        indices.append(misses.argmin(axis=1))
    assert len(set(zip(*indices, strict=True))) == step.n_points == array.size
    return array.to_numpy()[tuple(indices)]
