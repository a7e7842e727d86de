"""Imports point only down the list of layers in docs/architecture.md."""

import ast
import graphlib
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
NUMERICS = {"autoencoders", "diano", "modal", "grid"}
PACKAGE = Path(lvmodes.__file__).parent
TREES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts): ast.parse(file.read_text())
    for file in PACKAGE.rglob("*.py")
    if file.parent != PACKAGE or not file.name.startswith("__")
}


def imported(nodes):
    """Our modules that the statements import, named from the package down."""
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from {name.removeprefix("lvmodes.") for name in names} & set(TREES)


def links():
    """Each import from one layer to another, those inside functions included."""
    pairs = {(module, to) for module in TREES for to in imported(ast.walk(TREES[module]))}
    layers = [(module, module.partition(".")[0], to.partition(".")[0]) for module, to in pairs]
    assert len(layers) > len(TREES)
    return [link for link in layers if link[1] != link[2]]


def test_no_module_imports_from_a_layer_above_or_beside_it():
    bottom = len(LAYERS)
    assert not [
        f"{module} imports {other}"
        for module, own, other in links()
        if other in DEPTHS and DEPTHS[other] <= DEPTHS.get(own, bottom)
    ]


def test_the_numerics_know_nothing_of_stores_or_the_terminal():
    assert not [
        m for m, own, other in links() if own in NUMERICS and other in ("store", "progress")
    ]


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: set(imported(tree.body)) for module, tree in TREES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)
