"""gpress's own codecs, and what they share."""

from abc import abstractmethod
from functools import cache
from importlib.metadata import version
from pathlib import Path

from compressors.arrays import FLOATS, Device
from compressors.codec import Codec, source_hash
from compressors.native import library

SHARED_HEADERS = Path(__file__).parent
_SHARED_SOURCES = "../cuda", "../arrays.py", "cpp", "library.py", "quantiser.py", "quantiser.cuh"


class NativeCodec(Codec):
    """It has kernels, C++ and NumPy code, which all write the same bytes."""

    devices = ("gpu", "cpu")
    dtypes = FLOATS

    @property
    @abstractmethod
    def method(self) -> tuple[str, int]:
        """Its options as the C interface has them: a mode or predictor, and switches."""

    def implementation(self, device: Device) -> str | None:
        return library.IMPLEMENTATIONS[library.implementation()] if device == "cpu" else None


@cache
def native_version(package: Path) -> str:
    return f"{version('gpress')}+{source_hash(package, *map(SHARED_HEADERS.joinpath, _SHARED_SOURCES))}"
