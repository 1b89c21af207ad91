"""Compressors for scientific arrays, on the GPU and the CPU, behind one interface."""

from compressors.api import compress, decompress
from compressors.codec import Codec, CodecOptions, Job, Kind, Plan
from compressors.container import DeviceStream
from compressors.errors import CodecError, StreamError, UnavailableError
from compressors.host import HostCodec
from compressors.registry import create, names

__all__ = [
    "Codec",
    "CodecError",
    "CodecOptions",
    "DeviceStream",
    "HostCodec",
    "Job",
    "Kind",
    "Plan",
    "StreamError",
    "UnavailableError",
    "compress",
    "create",
    "decompress",
    "names",
]
