"""Modal analysis of cardiac CFD."""
