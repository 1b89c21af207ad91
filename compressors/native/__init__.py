"""gpress's own codecs, and what they share."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from compressors.codec import source_hash

SHARED_HEADERS = Path(__file__).parent
_SHARED_SOURCES = [
    SHARED_HEADERS / name for name in ("../cuda", "../arrays.py", "quantiser.py", "quantiser.cuh")
]


@cache
def native_version(package: Path) -> str:
    return f"{version('gpress')}+{source_hash(package, *_SHARED_SOURCES)}"
