"""Modal analysis of cardiac CFD. Each command of the command line is one function here."""

__version__ = "0.1.0"
