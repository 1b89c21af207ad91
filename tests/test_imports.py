"""Imports run one way. Those inside functions count too."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# A part of the harness may import only those in earlier rows.
LAYERS = [
    ["errors", "notices"],
    ["sweep", "worker"],
    ["data"],
    ["measure"],
    ["results"],
    ["workloads"],
    ["report"],
    ["run", "check"],
    ["cli"],
    ["__main__"],
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
PARTS = sorted(
    path.stem
    for path in (ROOT / "harness").iterdir()
    if path.stem != "__init__" and (path.suffix == ".py" or (path / "__init__.py").exists())
)


def imports_under(place):
    """Each file with the dotted name of each thing that it imports, split at the dots."""
    for path in place.rglob("*.py") if place.is_dir() else [place.with_suffix(".py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), (
                    f"{path} has a relative import, which this cannot follow"
                )
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.relative_to(ROOT), (start + each.name).split(".")) for each in node.names)


def test_the_library_stands_alone():
    found = list(imports_under(ROOT / "compressors"))
    assert any(name[0] == "numpy" for _, name in found)
    assert [(path, name) for path, name in found if name[0] in ("harness", "pandas", "matplotlib")] == []


def test_every_part_of_the_harness_has_its_layer():
    assert sorted(LEVEL) == PARTS


@pytest.mark.parametrize("part", LEVEL)
def test_no_stage_imports_a_later_one(part):
    used = [(path, name[1]) for path, name in imports_under(ROOT / "harness" / part) if name[0] == "harness"]
    assert [(path, other) for path, other in used if other != part and LEVEL[other] >= LEVEL[part]] == []
