"""OpenFOAM cases, whole or decomposed."""
