"""What every store shares: which settings may be kept in one, and chunks as streams."""

import itertools
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from compressors import api
from compressors.arrays import Array, Device, device_of
from compressors.bounds import Bound
from compressors.codec import Kind
from compressors.errors import CodecError, UnknownOptionError
from compressors.registry import codec_class, create, is_user_code
from compressors.stream.container import Header
from compressors.stream.payloads import decoder_for
from compressors.verify import finite_span, has_wrong_values

_KEYWORDS = "abs_bound", "pw_rel_bound", "fill_value", "write_once"


class ChunkSetting:
    """A codec with its options and bound. It may come from a store's metadata, so it never names code."""

    def __init__(
        self,
        codec: str = "cuszp",
        /,
        *,
        abs_bound: float | None = None,
        pw_rel_bound: float | None = None,
        fill_value: float | Sequence[float] | None = None,
        write_once: bool = False,
        **options: Any,
    ) -> None:
        if "rel_bound" in options:
            raise CodecError(
                "rel_bound would be a share of each chunk's own range, and so differ from chunk to chunk; "
                f"give abs_bound={options['rel_bound']!r} * float(np.nanmax(x) - np.nanmin(x)), "
                "for the whole variable x"
            )
        _refuse_code(codec, options)
        try:
            self.name, self.codec = codec.lower(), create(codec, **options)
        except UnknownOptionError as error:
            raise UnknownOptionError(error.option, [*_KEYWORDS, *error.known]) from None
        self.bound = Bound.given(abs=abs_bound, pw_rel=pw_rel_bound)
        self.write_once = write_once is True or os.environ.get("GPRESS_WRITE_ONCE") == "1"
        self._fills = _finite_numbers(fill_value)
        self._keywords = self.codec.options.model_dump(mode="json", include=set(options))
        self._keywords |= {f"{self.bound.mode}_bound": self.bound.value} if self.bound else {}
        self._check()

    def as_config(self) -> dict[str, Any]:
        """For a store's metadata. `write_once` stays out, so that no later writer inherits the promise."""
        return {"codec": self.name, **self._keywords, **({"fill_value": self._fills} if self._fills else {})}

    def check_writable(self) -> None:
        if not (self.write_once or self.codec.is_stable(self.bound)):
            raise CodecError(
                f"{self.codec.label} may add to its error when values are compressed again, as when a part "
                "of a chunk is written or a store is saved anew. Use cuszp, or pass write_once=True if every "
                "chunk will be written whole, from the original values. For a store that you opened, set "
                "GPRESS_WRITE_ONCE=1 first"
            )

    def check_chunks(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        if problem := self.codec.unsupported(shape, dtype):
            raise CodecError(f"{self.codec.label}: {problem}")
        api.typed_fills(self._fills or None, np.empty(1, dtype))

    def encode(self, chunks: Sequence[Array], stores_fill: Any = None) -> list[bytes]:
        """The chunks are contiguous, and all on one device."""
        self.check_writable()
        keywords = {"device": self._device(chunks[0]), **self._keywords}
        fills = [] if self.codec.kind is Kind.LOSSLESS else [*self._fills, *_finite_numbers(stores_fill)]
        # Zero is a store's default, and marks nothing. It is kept, but small values may turn into it.
        marks = [each for each in fills if each or each in self._fills]
        # Many codecs fail on NaN, or lose the values beside a huge one, such as an edge chunk's padding.
        are_plain = [self.codec.is_stable(self.bound) or _is_complete(each, marks) for each in chunks]
        plain = iter(api.compress_many(list(itertools.compress(chunks, are_plain)), self.name, **keywords))
        streams = []
        for chunk, is_plain in zip(chunks, are_plain, strict=True):
            if not (is_plain and self._is_sound(stream := bytes(next(plain)), chunk, fills, marks)):
                stream = bytes(api.compress(chunk, self.name, fill_value=fills, **keywords))
            streams.append(stream)
        return streams

    def decode(self, streams: Sequence[Any], outs: Sequence[Array]) -> None:
        """A stream of another shape or type than its array's is refused before anything is allocated."""
        api.decompress_many(streams, out=outs, device=self._device(outs[0]), max_bytes=outs[0].nbytes)

    def decode_alone(self, stream: Any) -> Array:
        return api.decompress(stream, device=self._device(np.empty(0)))

    def _check(self) -> None:
        codec, bound = self.codec, self.bound
        if (bound is None) == (codec.kind is Kind.ERROR_BOUNDED):
            needs = "takes no bound" if bound else "needs abs_bound or pw_rel_bound"
            raise CodecError(f"{codec.label} is {codec.kind} and {needs}")
        header = Header.describing(self.name, codec, (16, 16), np.dtype(codec.own_dtypes[-1]), bound)
        decoder_for(header, {})  # a chunk must tell its reader everything

    def _device(self, array: Array) -> Device | None:
        """Where the array is, if the codec runs there: a chunk is too small to be worth a transfer."""
        return device_of(array) if device_of(array) in self.codec.devices else None

    def _is_sound(self, stream: bytes, chunk: Array, fills: list[float], marks: list[float]) -> bool:
        """Whether it keeps the bound and the fill values without corrections."""
        if self.codec.kind is Kind.LOSSLESS or (
            self.codec.is_stable(self.bound) and not self._comes_near(chunk, marks)
        ):
            return True
        self.decode([stream], [decoded := np.empty_like(chunk)])
        return not (
            has_wrong_values(chunk, decoded, self.codec.kind, self.bound)
            or any(((chunk == each) & (decoded != each)).any() for each in fills)
            or any(((decoded == each) & (chunk != each)).any() for each in marks)
        )

    def _comes_near(self, chunk: Array, marks: list[float]) -> bool:
        if not (marks and self.bound and (span := finite_span(chunk))):
            return bool(marks)
        size = max(abs(span.low), abs(span.high)) if self.bound.mode == "pw_rel" else 1
        reach = 2 * self.bound.value * size
        return any(span.low - reach <= chunk.dtype.type(each) <= span.high + reach for each in marks)


def _is_complete(chunk: Array, marks: list[float]) -> bool:
    return bool(finite_span(chunk)) and not any((chunk == each).any() for each in marks)


def _refuse_code(codec: Any, options: dict[str, Any]) -> None:
    if not isinstance(codec, str) or is_user_code(codec):
        raise CodecError(
            f"a store can name only an installed codec, not {codec!r}; "
            "see Packaging in docs/plugins.md for how to give yours an entry point"
        )
    codec_type = codec_class(codec)
    if not codec_type.in_process or options.keys() & set(codec_type.build_options):
        raise CodecError(f"a store cannot name a program or a library, as this setting of {codec} does")


def _finite_numbers(fill_value: Any) -> list[float]:
    """The others are always kept."""
    numbers = np.ravel([] if fill_value is None else fill_value)
    if numbers.dtype.kind not in "iuf":
        raise CodecError(f"fill_value must be a number or several, not {fill_value!r}")
    return list(filter(math.isfinite, numbers.tolist()))
