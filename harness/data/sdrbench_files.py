"""Finds SDRBench's files on this machine, has the `sdrbench` package download the rest, and checks them."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.filesize import decimal

from harness.data.catalogue import catalogue
from harness.data.field import Field
from harness.data.hashing import file_sha256
from harness.errors import UsageError

if TYPE_CHECKING:
    import sdrbench

_log = logging.getLogger(__name__)


def obtain(fields: Sequence[Field], download: bool = True) -> list[Field]:
    """The same fields, ready to load. Those whose file fails its checksum become `unverified`."""
    files = files_of(fields)
    if download and (missing := [file for file in files if not find_copy(file)]):
        _download(missing)
    impostors = {file.sha256 for file in files if (download or find_copy(file)) and not _is_genuine(file)}
    return [
        replace(field, origin="unverified")
        if field.sdrbench_file and field.sdrbench_file.sha256 in impostors
        else field
        for field in fields
    ]


def files_of(fields: Iterable[Field]) -> list["sdrbench.Field"]:
    """Each once, since several fields may lie in one file."""
    files = filter(None, (field.sdrbench_file for field in fields))
    return list({(file.dataset, file.path): file for file in files}.values())


def size_of(files: Iterable["sdrbench.Field"]) -> str:
    return decimal(sum(file.nbytes for file in files))


def find_copy(file: "sdrbench.Field") -> Path | None:
    """Looks where the package would. It has no public call that looks without downloading."""
    import sdrbench
    from huggingface_hub import try_to_load_from_cache
    from sdrbench._core import _find_local

    if local := _find_local(file):
        return local.absolute()
    source = sdrbench.catalog()["datasets"][file.dataset]
    hub_cache = sdrbench.cache_dir() / "hf" if "SDRBENCH_CACHE" in os.environ else None
    from_hub = try_to_load_from_cache(source["repo"], file.path, hub_cache, source["revision"], "dataset")
    if isinstance(from_hub, str):
        return Path(from_hub)
    from_archive = sdrbench.cache_dir() / "globus" / file.dataset / file.path
    return from_archive if from_archive.is_file() and from_archive.stat().st_size == file.nbytes else None


def local_copy(file: "sdrbench.Field") -> Path:
    if path := find_copy(file):
        return path
    raise UsageError(f"{file.filename} is not on this machine; {_mend(file)}")


def _download(files: list["sdrbench.Field"]) -> None:
    for root in files[0].roots:
        if not Path(root).is_dir():
            raise UsageError(f"SDRBENCH_DATA names {root}, which is not a folder; correct or unset it")
    _log.info("downloading %s from SDRBench (files: %d)", size_of(files), len(files))
    for file in files:
        try:
            file.download()
        except Exception as error:  # it comes from any of several network and archive libraries
            cause = str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
            raise UsageError(
                f"{file.filename} ({file.nbytes} bytes) is not here and could not be downloaded: {cause}\n"
                f"To mend that, {_mend(file)}"
            ) from None


def _mend(file: "sdrbench.Field") -> str:
    name = f"{file.dataset}/{file.variant}"
    mend = (
        f"run `gpress fetch {name}` where there is a network, or set SDRBENCH_DATA to a folder that holds it"
    )
    stand_ins = [each.stand_in for each in catalogue().values() if each.sdrbench == name and each.stand_in]
    return mend + "".join(f"; or ask for the generated {each} instead" for each in stand_ins)


def _is_genuine(file: "sdrbench.Field") -> bool:
    path = local_copy(file)
    try:
        genuine = file_sha256(path) == file.sha256
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if not genuine:
        _log.warning(
            "%s fails SDRBench's SHA-256, so it is marked unverified; remove it and fetch it again", path
        )
    return genuine
