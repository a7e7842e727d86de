"""Writers of other programs' formats, one module to a format. Each takes a `Series`."""
