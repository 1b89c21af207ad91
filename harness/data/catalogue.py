"""The data sets that a sweep can name: one YAML file each, in datasets/."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Literal

from compressors.options import DtypeName
from harness.sweep.dataset_entry import Size, Steps
from harness.sweep.values import OneOrMore, Section, Shape
from harness.sweep.yaml_reader import read_yaml


class CatalogueEntry(Section):
    """Either `sdrbench` or `generator` is set. The rest are defaults for an entry of a sweep."""

    description: str
    fields: OneOrMore[str] | None = None

    sdrbench: str | None = None
    stand_in: str | None = None
    """The generated set to suggest when the real one cannot be had."""

    generator: Literal["acoustic", "vortex", "cosmology", "zeros", "random", "mixed"] | None = None
    shape: Shape | None = None
    cpu_shape: Shape | None = None
    """Replaces `shape` on a machine with no GPU."""
    dtype: DtypeName = "float32"
    steps: Steps | None = None
    seed: int = 0
    size: OneOrMore[Size] | None = None


@cache
def catalogue() -> dict[str, CatalogueEntry]:
    paths = sorted(Path(str(files("harness") / "datasets")).glob("*.yaml"), key=lambda path: path.stem)
    return {path.stem: CatalogueEntry.model_validate(read_yaml(path)) for path in paths}
