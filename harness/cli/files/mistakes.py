"""Turns what can go wrong in a file command into one line."""

import contextlib
from collections.abc import Iterator

import pydantic

from compressors import CodecError, LimitError, StreamError
from compressors.options import ByteCount
from harness.errors import UsageError


def parse_size(name: str, typed: str, least: int = 0) -> int:
    try:
        size = int(pydantic.TypeAdapter(ByteCount).validate_python(typed))
    except pydantic.ValidationError:
        raise UsageError(f"{name} must be a size such as 256MiB or 8GB, not {typed!r}") from None
    if size < least:
        raise UsageError(f"{name} must be at least {least} bytes, not {size}; is its unit missing?")
    return size


@contextlib.contextmanager
def explaining(source: object, memory_mend: str) -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        raise UsageError(f"{source}: {error.naming('--max-bytes=')}") from None
    except StreamError as error:
        raise UsageError(f"{source}: {error}") from None
    except CodecError as error:
        raise UsageError(str(error)) from None
    except MemoryError:
        raise UsageError(f"{source}: there is not enough memory; {memory_mend}") from None
    except RuntimeError as error:  # from a codec's program or library
        raise UsageError(f"{source}: the codec failed: {error}") from None
