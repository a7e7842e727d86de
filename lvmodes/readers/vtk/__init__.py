"""VTK's XML files, as SimVascular and others write them: `.vtu`, `.pvtu` and `.pvd`."""
