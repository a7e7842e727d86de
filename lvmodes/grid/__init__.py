"""The Cartesian grid, and interpolation from a mesh onto it. docs/methods.md has the method."""
