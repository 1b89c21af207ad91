"""`gpress decompress`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Device, as_bytes, move
from compressors.stream import container, payloads
from compressors.stream.container import Header, Stored
from compressors.stream.payloads import DEFAULT_MAX_BYTES
from compressors.stream.slabbed import SlabbedStream
from harness.cli.files.info import describe_array, order_of
from harness.cli.files.mistakes import explaining, parse_size
from harness.cli.files.output import check_target, writing
from harness.cli.files.stream_file import open_stream
from harness.data.formats import format_by_suffix
from harness.errors import UsageError
from harness.sweep.options import parse_options


def decompress_file(
    source: Path, target: Path, options: list[str], device: str | None, max_bytes: str | None, force: bool
) -> str:
    """Returns a line on what it wrote."""
    limit = DEFAULT_MAX_BYTES if max_bytes is None else parse_size("--max-bytes", max_bytes)
    if (file_format := format_by_suffix(target) or "raw") not in ("raw", "npy"):
        raise UsageError(f"{target} would not be {file_format}; end its name in .npy, or .raw for raw values")
    with open_stream(source) as stream, explaining(source, "try --device cpu, or a larger machine"):
        check_target(target, force, source)
        header, payload = container.check(stream)
        typed = parse_options(header.codec, options) if options else {}
        with writing(target, force) as file:
            if file_format == "npy":
                layout = {"descr": header.dtype.str, "fortran_order": order_of(header) == "F"}
                np.lib.format.write_array_header_1_0(file, layout | {"shape": header.shape})
            for values in _pieces(stream, header, payload, typed, cast(Device | None, device), limit):
                file.write(as_bytes(values.astype(header.dtype, copy=False)))
    return f"{target}: {describe_array(header)}"


def _pieces(
    stream: Stored, header: Header, payload: slice, options: dict[str, Any], device: Device | None, limit: int
) -> Iterator[NDArray[Any]]:
    """The slabs in order, or the whole of a stream that `compressors.compress` made."""
    if header.slabbing:
        slabbed = SlabbedStream(stream, header, payload)
        yield from (slabbed.decode(slab, options, device, limit) for slab in slabbed.slabs())
    else:
        codec, coded = payloads.decoder_for(header, options), np.frombuffer(stream[payload], np.uint8)
        yield move(payloads.decode(codec, header, coded, device, limit), "cpu")
