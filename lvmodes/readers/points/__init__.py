"""Lists of points without cells: Fluent's ASCII exports and CFD-Post's CSV."""
