"""Imports and includes run one way."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from support.cli import REPOSITORY

pytestmark = pytest.mark.untimed

# Each may use itself and those before it.
LAYERS = ("loopprof.collectors.model", "loopprof.collectors", "loopprof.reports", "loopprof")
SHARED_BY_ALL = {"loopprof.collectors.errors", "loopprof.collectors.words"}


def imports():
    """Those inside functions, and those for the type checker, count too."""
    folders = [REPOSITORY / "loopprof" / name for name in ("", "collectors", "reports")]
    modules = {
        ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__"): path
        for folder in folders
        for path in folder.rglob("*.py")
    }
    graph = {module: set() for module in modules}
    for module, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module in modules:
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in modules else node.module for name in names}
    assert "loopprof.reports.model" in graph["loopprof.api"]
    return graph


def layer_of(module):
    return next(number for number, layer in enumerate(LAYERS) if module.startswith(layer))


def test_no_module_imports_a_higher_layer():
    upward = [
        (module, used)
        for module, uses in imports().items()
        for used in uses - SHARED_BY_ALL
        if layer_of(used) > layer_of(module)
    ]
    assert upward == []


def test_python_modules_have_no_cycle():
    graph = imports()
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_the_probes_modules_have_no_cycle():
    """A source file and its header are one module."""
    probe, graph = REPOSITORY / "probes/libbpf", {}
    for path in probe.rglob("*.[ch]"):
        uses = graph.setdefault(path.with_suffix(""), set())
        for name in re.findall(r'#include "(.+)"', path.read_text()):
            folder = path.parent if (path.parent / name).exists() else probe
            uses |= {(folder / name).resolve().with_suffix("")} - {path.with_suffix("")}
    assert probe / "windows" in graph[probe / "main"]
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)
