"""Imports point only down the list of layers in docs/architecture.md."""

import ast
from pathlib import Path

import lvmodes

LAYERS = [
    "cli",
    "stages",
    "reporting exporting",
    "autoencoders diano",
    "training",
    "modal",
    "grid",
    "readers",
    "store",
]
DEPTHS = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}
PACKAGE = Path(lvmodes.__file__).parent


def imported_layers(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("lvmodes."))


def test_no_module_imports_from_a_layer_above_it():
    entry_points = [PACKAGE / "__init__.py", PACKAGE / "__main__.py"]
    upward = [
        f"{file.relative_to(PACKAGE)} imports {layer}"
        for file in PACKAGE.rglob("*.py")
        for layer in imported_layers(file)
        if file not in entry_points
        and DEPTHS.get(layer, len(LAYERS))
        < DEPTHS.get(file.relative_to(PACKAGE).parts[0], len(LAYERS))
    ]
    assert upward == []
