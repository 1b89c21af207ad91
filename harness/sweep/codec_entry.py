"""One entry under `codecs:`, and the settings that it sweeps."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import pydantic

from compressors import Codec, CodecOptions, Kind, UnavailableError
from compressors.arrays import Device
from compressors.errors import BuildError
from compressors.registry import codec_class, create_in, is_user_code
from harness.sweep.options import SweptOptions
from harness.sweep.values import ANY_CASE, Bounds, NamedEntry

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CodecSetting:
    """A codec with one value for each of its options."""

    name: str
    options: dict[str, Any]
    label: str
    version: str | None = None  # as the user gave it
    device: Device | None = None  # None leaves the choice to the codec
    kind: Kind | None = None  # None if the codec cannot be loaded
    folder: Path = Path()  # where relative paths in its name and options start

    def create(self, **more_options: Any) -> Codec:
        return create_in(self.folder, self.name, self.options | more_options)

    def without(self, option: str) -> "CodecSetting":
        return replace(self, options={name: value for name, value in self.options.items() if name != option})


class CodecEntry(NamedEntry):
    """Every key that is not declared here is an option of the codec."""

    model_config = pydantic.ConfigDict(extra="allow")

    name: str
    label: str | None = None
    version: str | None = None
    device: Annotated[Device, ANY_CASE] | None = None
    bounds: Bounds | None = None


class SweptCodec:
    """An entry with its codec loaded. Raises CodecError for an unknown codec or a bad option."""

    def __init__(self, entry: CodecEntry, folder: Path) -> None:
        self.entry, self._folder = entry, folder
        self._name = entry.name if is_user_code(entry.name) else entry.name.lower()
        self._codec: type[Codec] | None = None
        with _tolerating_unavailable():
            self._codec = codec_class(entry.name, folder)
        self._swept = SweptOptions(
            self._codec.Options if self._codec else CodecOptions, entry.model_extra or {}
        )
        self.rate_option = (self._codec or Codec).rate_option
        self.setting_count = self._swept.count
        """Known without expanding, so that an oversized sweep is refused at once."""

    @property
    def first_kind(self) -> Kind | None:
        """Of its first setting. None if the codec cannot be loaded."""
        if self._codec and not self._codec.kinds:
            return self._codec.kind
        return next(self.settings()).kind

    def settings(self) -> Iterator[CodecSetting]:
        return map(self._setting, self._swept if self._codec else [{}])

    def _setting(self, options: dict[str, Any]) -> CodecSetting:
        label, kind, entry = self.entry.name, None, self.entry
        if self._codec:
            parsed, kind = self._codec.Options.parse(options), None if self._codec.kinds else self._codec.kind
            with _tolerating_unavailable():
                codec = create_in(self._folder, self._name, options)
                label, parsed, kind = codec.label, codec.options, codec.kind
            options = parsed.model_dump(mode="json")
        return CodecSetting(
            self._name, options, entry.label or label, entry.version, entry.device, kind, self._folder
        )


@contextlib.contextmanager
def _tolerating_unavailable() -> Iterator[None]:
    """The worker meets the same error, and records it for the codec's cases alone."""
    try:
        yield
    except BuildError as error:
        _show_once(str(error))  # a record has it on one line
    except UnavailableError:
        pass


@cache
def _show_once(message: str) -> None:
    _log.error("%s", message)
