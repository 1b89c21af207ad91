"""One codec of a numcodecs chain, and the short list of those that a stream may name.

Most of these libraries allocate whatever a payload's own header says. So each listed codec decodes into
memory of the expected size, or has that header checked first.
"""

import bz2
import importlib
import inspect
import lzma
import math
import os
import struct
import zlib
from collections.abc import Mapping
from functools import lru_cache
from importlib.metadata import version
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import NUMBERS, as_bytes, divide_up, without_unit_axes
from compressors.cuda.availability import install_hint
from compressors.errors import BoundError, CodecError, did_you_mean
from compressors.plan import Threads

Config: TypeAlias = Mapping[str, Any]
"""As numcodecs takes it: `id`, and the codec's options."""

_LZMA_MEMORY = 2**27  # the highest preset needs 65 MiB


def _require(condition: Any) -> None:
    if not condition:
        raise ValueError("its header does not describe this array")


def flat_bytes(buffer: Any) -> NDArray[np.uint8]:
    array = np.ascontiguousarray(buffer) if isinstance(buffer, np.ndarray) else np.frombuffer(buffer, "u1")
    flat: NDArray[np.uint8] = as_bytes(array)
    return flat


def _fill(out: NDArray[Any], decoded: Any) -> None:
    if (raw := flat_bytes(decoded)).size != out.nbytes:
        raise ValueError(f"it holds {raw.size} bytes, not {out.nbytes}")
    as_bytes(out)[:] = raw


class Stage:
    """Any codec of the registry, which is trusted as the user's own code is."""

    packages: ClassVar[tuple[str, ...]] = ()
    """That it needs besides numcodecs."""

    def __init__(self, config: Config, threads: int) -> None:
        import numcodecs

        self.name, self._threads = config["id"], threads
        try:
            self.codec = numcodecs.get_codec(config)
        except (TypeError, ValueError) as error:
            raise CodecError(f"{self.name} refuses its options: {error}") from None

    @classmethod
    def unavailable(cls, name: str, threads: int) -> str | None:
        """Also registers a codec of imagecodecs, which has no entry points."""
        try:
            registry = importlib.import_module("numcodecs.registry")
            for package in cls.packages:
                importlib.import_module(package)
            if name.startswith("imagecodecs_") and name not in registry.codec_registry:
                importlib.import_module("imagecodecs.numcodecs").register_codecs(verbose=False)
        except ImportError as error:
            return f"{error}; {install_hint('numcodecs')}"
        if name not in registry.codec_registry and name not in registry.entries:
            known = sorted({*registry.codec_registry, *registry.entries})
            return f"no installed package registers {name!r} with numcodecs. {did_you_mean(name, known)}"
        return None

    def versions(self) -> dict[str, str]:
        """Of the packages and libraries that do its work."""
        package = type(self.codec).__module__.partition(".")[0]
        return {package: str(getattr(importlib.import_module(package), "__version__", "unknown"))}

    def encode(self, values: NDArray[Any]) -> Any:
        return self.codec.encode(values)

    def decode(self, encoded: NDArray[Any], out: NDArray[Any]) -> None:
        _fill(out, self.codec.decode(encoded))

    def threads(self, encoded: NDArray[Any]) -> Threads | None:
        """That made this, and that decode it. None if gpress does not know the codec."""
        return Threads(1, 1) if self.name in LISTED else None

    def close(self) -> None:
        pass


class _Cast(Stage):
    """Its options name two dtypes, and it makes a value of one from each value of the other."""

    def decode(self, encoded: NDArray[Any], out: NDArray[Any]) -> None:
        names = ("encode_dtype", "decode_dtype") if self.name == "astype" else ("astype", "dtype")
        stored, decoded = (getattr(self.codec, name) for name in names)
        _require({stored.name, decoded.name} <= set(NUMBERS))
        _require(encoded.nbytes * decoded.itemsize == out.nbytes * stored.itemsize)
        super().decode(encoded, out)


class _Shuffle(Stage):
    def decode(self, encoded: NDArray[Any], out: NDArray[Any]) -> None:
        _require(encoded.nbytes == out.nbytes)
        self.codec.decode(as_bytes(encoded), as_bytes(out))


class _StandardLibrary(Stage):
    """numcodecs decodes these without a limit."""

    def versions(self) -> dict[str, str]:
        return {"zlib": zlib.ZLIB_RUNTIME_VERSION} if self.name in ("zlib", "gzip") else {}

    def decode(self, encoded: NDArray[Any], out: NDArray[Any]) -> None:
        decoder: Any
        if self.name == "bz2":
            decoder = bz2.BZ2Decompressor()
        elif self.name == "lzma":
            decoder = lzma.LZMADecompressor(memlimit=_LZMA_MEMORY)
        else:
            decoder = zlib.decompressobj(zlib.MAX_WBITS + 16 * (self.name == "gzip"))
        _fill(out, decoder.decompress(encoded.data, out.nbytes + 1))


class _Lz4(Stage):
    def versions(self) -> dict[str, str]:
        return {"lz4": importlib.import_module("numcodecs.lz4").VERSION_STRING}

    def decode(self, encoded: NDArray[Any], out: NDArray[Any]) -> None:
        _require(struct.unpack_from("<I", encoded.data)[0] == out.nbytes)
        self.codec.decode(encoded, out)


class _Zstd(Stage):
    def versions(self) -> dict[str, str]:
        number = importlib.import_module("numcodecs.zstd").VERSION_NUMBER
        return {"zstd": f"{number // 10000}.{number // 100 % 100}.{number % 100}"}

    def decode(self, encoded: NDArray[Any], out: NDArray[Any]) -> None:
        """numcodecs would leave the rest of `out` as it was, if the frame (RFC 8878) held less."""
        header = as_bytes(encoded)[:18].tobytes()
        one_segment = header[4] >> 5 & 1
        start, width = 6 - one_segment + (0, 1, 2, 4)[header[4] & 3], (one_segment, 2, 4, 8)[header[4] >> 6]
        stated = int.from_bytes(header[start : start + width], "little") + 256 * (width == 2)
        _require(header.startswith(b"\x28\xb5\x2f\xfd") and stated == out.nbytes)
        self.codec.decode(encoded, out)


class _Blosc(Stage):
    """Its threads are a setting of the whole process, by default up to 8 whatever the affinity."""

    _HEADER = struct.Struct("<4xIII")  # bytes of the array, of a block, and of the payload

    def __init__(self, config: Config, threads: int) -> None:
        super().__init__(config, threads)
        self._blosc: Any = importlib.import_module("numcodecs.blosc")
        self._before = self._blosc.use_threads, self._blosc.get_nthreads()

    @classmethod
    def unavailable(cls, name: str, threads: int) -> str | None:
        """Only Blosc's threaded calls read the environment."""
        if threads > 1 and (set_here := [each for each in os.environ if each in _BLOSC_VARIABLES]):
            return f"with threads, Blosc lets ${set_here[0]} override its options; unset it"
        return super().unavailable(name, threads)

    def versions(self) -> dict[str, str]:
        return {"c-blosc": self._blosc.VERSION_STRING}

    def encode(self, values: NDArray[Any]) -> Any:
        self._set_threads()
        return super().encode(values)

    def decode(self, encoded: NDArray[Any], out: NDArray[Any]) -> None:
        nbytes, _, payload_bytes = self._HEADER.unpack_from(encoded.data)
        _require((nbytes, payload_bytes) == (out.nbytes, encoded.nbytes))
        self._set_threads()
        self.codec.decode(encoded, out)

    def threads(self, encoded: NDArray[Any]) -> Threads:
        nbytes, block, _ = self._HEADER.unpack_from(encoded.data)
        count = min(self._threads, divide_up(nbytes, block)) if nbytes >= 2 * block else 1
        return Threads(count, count)

    def close(self) -> None:
        self._blosc.use_threads = self._before[0]
        self._blosc.set_nthreads(self._before[1])

    def _set_threads(self) -> None:
        self._blosc.use_threads = self._threads > 1
        if self._threads > 1:
            self._blosc.set_nthreads(self._threads)  # which keeps the pool, if it has that size


_BLOSC_VARIABLES = {
    f"BLOSC_{name}"
    for name in ("NTHREADS", "CLEVEL", "SHUFFLE", "TYPESIZE", "COMPRESSOR", "BLOCKSIZE", "SPLITMODE")
}


class _Pcodec(Stage):
    packages = ("pcodec",)

    def versions(self) -> dict[str, str]:
        return {"pcodec": version("pcodec")}

    def encode(self, values: NDArray[Any]) -> Any:
        if values.itemsize > 1:
            return super().encode(values)
        from pcodec import ChunkConfig, standalone

        # numcodecs has no option for this.
        config = ChunkConfig(compression_level=self.codec.level, enable_8_bit=True)
        return standalone.simple_compress(values.reshape(-1), config)

    def decode(self, encoded: NDArray[Any], out: NDArray[Any]) -> None:
        """numcodecs does not look at how much was decoded."""
        from pcodec import standalone

        progress = standalone.simple_decompress_into(encoded.tobytes(), out.reshape(-1))
        _require(progress.finished and progress.n_processed == out.size)


class _Zfp(Stage):
    packages = ("zfpy",)

    @classmethod
    def unavailable(cls, name: str, threads: int) -> str | None:
        problem = super().unavailable(name, threads)
        return problem and problem.replace("[numcodecs]", "[numcodecs,cpu]")

    def versions(self) -> dict[str, str]:
        return {"zfpy": version("zfpy")}

    def decode(self, encoded: NDArray[Any], out: NDArray[Any]) -> None:
        stated = importlib.import_module("zfpy").header(payload := encoded.tobytes())
        count = math.prod(stated[axis] or 1 for axis in ("nx", "ny", "nz", "nw"))
        _require(count * np.dtype(stated["type"]).itemsize == out.nbytes)
        _fill(out, self.codec.decode(payload))


class _Sperr(Stage):
    """The layout of its payload is in include/bitstream_definition.txt of SPERR 0.8."""

    packages = ("imagecodecs",)
    _PORTION, _3D, _FLOAT32, _CHUNKED = 0x80, 0x40, 0x20, 0x10

    def versions(self) -> dict[str, str]:
        library = importlib.import_module("imagecodecs").sperr_version()
        return super().versions() | {"SPERR": library.split()[-1]}

    def encode(self, values: NDArray[Any]) -> Any:
        if not self.codec.level > 0:
            raise BoundError("SPERR needs a bound above 0")
        # It crashes unless its sums are finite and its coefficients, up to 2^10 times a value, fit an int64.
        largest = float(max(-values.min(), values.max()))
        if not math.isfinite(largest * values.size * 2**10):
            raise BoundError("SPERR takes no NaN, infinities or values near the largest float64")
        if self.codec.mode == "pwe" and largest > 2**52 * self.codec.level:
            raise BoundError(f"SPERR cannot work to a bound of {self.codec.level:g} on values of {largest:g}")
        # It takes 2 or 3 axes, and its decoder aborts the process on 3 of which the first has length 1.
        *leading, rows, columns = (1, *without_unit_axes(values.shape))
        planes = math.prod(leading)
        return super().encode(values.reshape((planes, rows, columns) if planes > 1 else (rows, columns)))

    def decode(self, encoded: NDArray[Any], out: NDArray[Any]) -> None:
        if self.codec.header:
            self._check_sizes(encoded.tobytes(), out)
        super().decode(encoded, out)

    def threads(self, encoded: NDArray[Any]) -> Threads | None:
        return None if self.codec.numthreads else super().threads(encoded)  # it depends on the build

    def _check_sizes(self, payload: bytes, out: NDArray[Any]) -> None:
        flags = payload[1]
        shape = struct.unpack_from("<3I" if flags & self._3D else "<2I", payload, 2)
        _require(math.prod(shape) * (4 if flags & self._FLOAT32 else 8) == out.nbytes)
        at = 2 + 4 * len(shape)
        lengths = (len(payload) - at,)
        if flags & self._3D:
            _require(shape[2] > 1 and not flags & self._PORTION)
            count = 1
            if flags & self._CHUNKED:
                for length, step in zip(shape, struct.unpack_from("<3H", payload, at), strict=True):
                    count *= max(length // step + (length % step > step // 2), 1)
                at += 6
            lengths = struct.unpack_from(f"<{count}I", payload, at)
            at += 4 * count
        _require(at + sum(lengths) == len(payload))
        for length in lengths:
            if payload[at] & 1:  # a constant chunk, with the number of its values
                values = struct.unpack_from("<Q", payload, at + 1)[0]
                _require(length == 17 and values <= math.prod(shape))
                _require(len(lengths) > 1 or values == math.prod(shape))
            else:  # the decoder makes room for as many bits as it states
                _require(struct.unpack_from("<Q", payload, at + 18)[0] <= 8 * (length - 26))
            at += length


LISTED: dict[str, tuple[type[Stage], str]] = {
    "astype": (_Cast, "encode_dtype decode_dtype"),
    "bitround": (Stage, "keepbits"),
    "blosc": (_Blosc, "cname clevel shuffle blocksize typesize"),
    "bz2": (_StandardLibrary, "level"),
    "delta": (_Cast, "dtype astype"),
    "fixedscaleoffset": (_Cast, "offset scale dtype astype"),
    "gzip": (_StandardLibrary, "level"),
    "imagecodecs_sperr": (_Sperr, "level mode"),
    "lz4": (_Lz4, "acceleration"),
    "lzma": (_StandardLibrary, "preset check"),
    "pcodec": (_Pcodec, "level mode_spec delta_spec paging_spec delta_encoding_order equal_pages_up_to"),
    "quantize": (_Cast, "digits dtype astype"),
    "shuffle": (_Shuffle, "elementsize"),
    "zfpy": (_Zfp, "mode tolerance rate precision"),
    "zlib": (_StandardLibrary, "level"),
    "zstd": (_Zstd, "level checksum"),
}
"""The codecs that a stream may name, each with the options that it may set."""


def stage_class(config: Config) -> type[Stage]:
    if config["id"] == "lzma" and unlisted(config):  # only numcodecs can read a raw stream, by its filters
        return Stage
    return LISTED.get(config["id"], (Stage,))[0]


@lru_cache(maxsize=64)  # with a relative bound, every call of `compress` makes a codec
def check_option_names(name: str, *options: str) -> None:
    """Without making the codec, since a store's metadata may have named it. One that is not installed is
    left to `unavailable`, and another package's, which may read its options in any way, to the plan."""
    if stage_class({"id": name}).unavailable(name, 1):
        return
    codec = importlib.import_module("numcodecs.registry").codec_registry.get(name)
    if codec and codec.__module__.partition(".")[0] in ("numcodecs", "imagecodecs"):
        signature = inspect.signature(codec)
        try:
            signature.bind(**dict.fromkeys(options))
        except TypeError as error:
            known = ", ".join(signature.parameters) or "none"
            raise CodecError(f"{name} refuses its options: {error}; it takes {known}") from None


def unlisted(config: Any) -> str | None:
    """What keeps a stream from holding this. A list or a mapping could hide a further codec."""
    name = config.get("id") if isinstance(config, Mapping) else config
    if not (isinstance(config, Mapping) and isinstance(name, str) and name in LISTED):
        return f"the codec {name!r:.60}"
    for option, value in config.items():
        if option not in ("id", *LISTED[name][1].split()) or isinstance(value, list | dict):
            return f"{name} with {option!r:.60} set to {value!r:.60}"
    return None
