"""What the codecs that wrap an optional package have in common."""

import importlib
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import ClassVar

from compressors.arrays import Device
from compressors.codec import HostCodec, source_hash
from compressors.cuda.availability import install_hint


class PackageCodec(HostCodec):
    module_name: ClassVar[str]
    """Its first part is also the name under which the package is installed."""

    @property
    def module(self) -> ModuleType:
        return importlib.import_module(self.module_name)

    @property
    def version(self) -> str:
        if self.unavailable("cpu"):
            return "not installed"
        return f"{version(self.module_name.partition('.')[0])}+{source_hash(Path(__file__).parent)}"

    def unavailable(self, device: Device) -> str | None:
        try:
            importlib.import_module(self.module_name)
        except ImportError as error:
            return f"{error}; {install_hint(extra='cpu')}"
        return super().unavailable(device)
