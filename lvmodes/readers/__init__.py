"""Solver files. Each format gives `frame.Frame`s, and `survey` turns any into `Snapshot`s."""
