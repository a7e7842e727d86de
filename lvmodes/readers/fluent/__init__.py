"""Fluent's case and data files, in HDF5 or in the legacy format."""
