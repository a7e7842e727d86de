"""Figures, tables and the page of a report, from arrays. Nothing here opens a store."""
