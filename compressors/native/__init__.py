"""What identifies a build of one of gpress's own codecs."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from compressors.codec import source_hash

_SHARED_SOURCES = [Path(__file__).parents[1] / name for name in ("cuda", "native/quantiser.py", "arrays.py")]


@cache
def native_version(package: Path) -> str:
    return f"{version('gpress')}+{source_hash(package, *_SHARED_SOURCES)}"
