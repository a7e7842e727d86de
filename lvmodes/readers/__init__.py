"""Solver files, one module per format. Every format yields `lvmodes.readers.snapshot.Snapshot`."""
