"""A compressed file, of which only the parts that are asked for are in memory."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from compressors import StreamError
from harness.errors import UsageError


class StreamFile:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice, /) -> bytes:
        start, stop, _ = part.indices(self._size)
        try:
            self._file.seek(start)
            contents = self._file.read(stop - start)
        except OSError as error:
            raise StreamError(f"it cannot be read: {error.strerror}") from None
        if len(contents) < stop - start:
            raise StreamError("it was cut short while it was being read")
        return contents


@contextlib.contextmanager
def open_stream(path: Path) -> Iterator[StreamFile]:
    with contextlib.ExitStack() as stack:
        try:
            if path.exists() and not path.is_file():
                raise UsageError(f"{path} is not a regular file; name one")
            stream = StreamFile(stack.enter_context(path.open("rb")))
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        yield stream
