"""Ruff's SLF001 covers attributes. Its rule for imports, PLC2701, lets through those within one package."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_module_imports_an_underscore_name_of_another():
    imported = [
        (path.relative_to(ROOT).as_posix(), alias.name)
        for folder in ("fastsim", "backends", "cache", "bench", "docs", "examples")
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    ]
    assert imported
    assert [(path, name) for path, name in imported if name.startswith("_") and not name.endswith("__")] == []
