"""`gpress info`. It decodes nothing, and so needs neither the codec nor a GPU."""

import json
from pathlib import Path

from compressors.stream import container
from compressors.stream.container import Header
from compressors.stream.slabbed import SlabbedStream
from compressors.stream.slabs import stored_shape
from harness.cli.files.mistakes import explaining
from harness.cli.files.stream_file import open_stream


def describe_file(path: Path, as_json: bool) -> str:
    with open_stream(path) as stream, explaining(path, "free some"):
        header, payload = container.check(stream)
        if slabbing := header.slabbing:
            SlabbedStream(stream, header, payload)
    facts = {
        "format_version": container.VERSION,
        "codec": header.codec,
        "options": header.options,
        "dtype": header.dtype.name,
        "shape": header.shape,
        "order": order_of(header),
        "byte_order": _byte_order(header),
        "abs_bound": header.bound.value if header.bound else None,
        "fill_values": slabbing.fill_values if slabbing else (),
        "slabs": slabbing.count(header.shape) if slabbing else 1,
        "slab_shape": stored_shape(slabbing.slab_shape, slabbing.order) if slabbing else header.shape,
        "original_bytes": header.nbytes,
        "compressed_bytes": len(stream),
        "ratio": float(f"{header.nbytes / len(stream):.4g}"),
    }
    if as_json:
        return json.dumps(facts)
    return "\n".join(
        f"{name:<18}{value if isinstance(value, str) else json.dumps(value)}"
        for name, value in facts.items()
        if value not in (None, (), {})
    )


def describe_array(header: Header) -> str:
    return f"{header.dtype.name} {list(header.shape)}, order {order_of(header)}, {_byte_order(header)}-endian"


def order_of(header: Header) -> str:
    return header.slabbing.order if header.slabbing else "C"


def _byte_order(header: Header) -> str:
    return "big" if header.dtype.str.startswith(">") else "little"
