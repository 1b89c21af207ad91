"""Compressors for scientific arrays, on the GPU and the CPU, behind one interface."""

from pathlib import Path

from compressors.api import compress, compress_many, decompress, decompress_many
from compressors.arrays import Array, as_bytes
from compressors.batch import ArrayList, Batch
from compressors.codec import Codec, HostCodec, Kind
from compressors.errors import BoundError, CodecError, LimitError, StreamError, UnavailableError
from compressors.options import CodecOptions, locate
from compressors.plan import Job, Plan, Threads
from compressors.registry import create, names
from compressors.stream.cache import cache_info, clear_cache, set_cache_limit
from compressors.stream.container import DeviceStream
from compressors.wrapper import Wrapper

__version__ = "0.2.0"


def get_include() -> str:
    """The folder that holds gpress_codec.h."""
    return str(Path(__file__).parent / "external" / "c_interface")


__all__ = [
    "Array",
    "ArrayList",
    "Batch",
    "BoundError",
    "Codec",
    "CodecError",
    "CodecOptions",
    "DeviceStream",
    "HostCodec",
    "Job",
    "Kind",
    "LimitError",
    "Plan",
    "StreamError",
    "Threads",
    "UnavailableError",
    "Wrapper",
    "as_bytes",
    "cache_info",
    "clear_cache",
    "compress",
    "compress_many",
    "create",
    "decompress",
    "decompress_many",
    "get_include",
    "locate",
    "names",
    "set_cache_limit",
]
