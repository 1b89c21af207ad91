"""SDRBench's data sets, through the `sdrbench` package: their fields, and the files that hold them."""

import errno
import logging
import os
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from rich.filesize import decimal

from compressors.arrays import Array, Device
from compressors.errors import did_you_mean
from harness.data.catalogue import CatalogueEntry, catalogue
from harness.data.field import Field, listed, select
from harness.data.formats.raw import RawArray
from harness.data.hashing import file_sha256
from harness.data.reading import FileSource, reading
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry

if TYPE_CHECKING:
    import sdrbench

_PATIENCE = 8  # seconds for each server to answer; the libraries alone would retry for minutes
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Published:
    file: "sdrbench.Field"

    def read(self, device: Device) -> Array:
        file, path = self.file, local_copy(self.file)
        shape = (file.stored_shape if file.transpose else file.shape) or ()
        array = RawArray(path=path, shape=shape, dtype=np.dtype(file.dtype))
        array = replace(array, offset=(file.index or 0) * array.end)
        values = FileSource.of(array, path, "raw").read(device)
        return values.transpose(file.transpose) if file.transpose else values

    def fingerprint(self) -> str:
        file = self.file
        return f"{file_sha256(local_copy(file))} {file.dtype} {file.shape} {file.transpose} {file.index}"


def sdrbench_fields(entry: DatasetEntry) -> list[Field]:
    dataset = open_dataset(str(entry.name))
    entry.allow_only(("steps", "fill_value") if dataset.steps else ("fill_value",), f"{entry.name}")
    if not dataset.fields:
        raise UsageError(
            f"{entry.name} holds no plain arrays; its variants are {', '.join(dataset.variants)}"
        )
    ours = catalogue_entry(dataset)
    names = select(entry.fields or (ours and ours.fields) or dataset.fields, dataset.fields)
    files = [dataset.field(name) for name in names]
    if entry.steps:
        files = [file for step in dict.fromkeys(entry.steps) for file in _at_step(files, step)]
    citation = dataset.citation()
    return [
        Field(
            *(entry.title, file.name, file.shape or (), np.dtype(file.dtype).newbyteorder("=")),
            *("real", _Published(file), citation, file),
        )
        for file in files
    ]


def open_dataset(name: str) -> "sdrbench.Dataset":
    """`name` is ours or SDRBench's, and may end in /variant."""
    import sdrbench

    base, _, variant = name.partition("/")
    ours = catalogue().get(base.lower())
    try:
        dataset = sdrbench.dataset(ours.sdrbench if ours and ours.sdrbench else base)
    except KeyError:
        known = dict.fromkeys([*catalogue(), *sdrbench.catalog()["datasets"]])
        hint = "" if "." in name or not base else f" {did_you_mean(base, known)}"
        raise UsageError(f"unknown data set {name!r}.{hint} For a file, write {{path: {name}}}.") from None
    try:
        return sdrbench.dataset(dataset.name, variant) if variant else dataset
    except KeyError:
        raise UsageError(
            f"{base} has no variant {variant!r}. {did_you_mean(variant, dataset.variants)}"
        ) from None


def catalogue_entry(dataset: "sdrbench.Dataset") -> CatalogueEntry | None:
    name = f"{dataset.name}/{dataset.variant}"
    return next((each for each in catalogue().values() if each.sdrbench == name), None)


def _at_step(files: list["sdrbench.Field"], step: int) -> list["sdrbench.Field"]:
    if found := [file for file in files if file.step and float(file.step) == step]:
        return found
    steps = dict.fromkeys(file.step for file in files if file.step)
    raise UsageError(
        f"steps: there is no step {step}. Choose from {listed(steps)}, or name them under fields."
    )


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
    hub_cache = (cache := _cache()) and cache / "hf"
    from_hub = try_to_load_from_cache(source["repo"], file.path, hub_cache, source["revision"], "dataset")
    if isinstance(from_hub, str):
        return Path(from_hub)
    from_archive = sdrbench.cache_dir(cache) / "globus" / file.dataset / file.path
    return from_archive if from_archive.is_file() and from_archive.stat().st_size == file.nbytes else None


def local_copy(file: "sdrbench.Field") -> Path:
    if path := find_copy(file):
        return path
    raise UsageError(f"{file.filename} is not on this machine; {_advice(file)}")


def _download(files: list["sdrbench.Field"]) -> None:
    for root in files[0].roots:
        if not Path(root).is_dir():
            raise UsageError(f"SDRBENCH_DATA names {root}, which is not a folder; correct or unset it")
    _log.info("downloading %s from SDRBench (files: %d)", size_of(files), len(files))
    for file in files:
        _download_one(file)


def _download_one(file: "sdrbench.Field") -> None:
    """From the package's mirror, or else from the original archive."""
    from huggingface_hub import constants

    chosen, causes = os.environ.get("SDRBENCH_SOURCE", "auto"), []
    if chosen not in ("auto", "hf", "globus"):
        raise UsageError(f"SDRBENCH_SOURCE must be auto, hf or globus, not {chosen!r}")
    for source in ("hf", "globus") if chosen == "auto" else (chosen,):
        try:
            size = _ask_server(file, source)
            if source == "globus":
                _log.info("downloading the archive of %s that holds %s", decimal(size), file.filename)
            file.download(cache=_cache(), source=source)
            return
        except Exception as error:  # it comes from any of several network and archive libraries
            if find_copy(file):  # it arrived, but is corrupt, which `_is_genuine` reports
                return
            causes.append(str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__)
            if constants.HF_HUB_OFFLINE or getattr(error, "errno", None) in _DISK_ERRORS:
                break
    raise UsageError(
        f"{file.filename} ({file.nbytes} bytes) is not here and could not be downloaded: {causes[0]}\n"
        f"To fix that, {_advice(file)}"
    )


def _ask_server(file: "sdrbench.Field", source: str) -> int:
    """The size of the download. In a thread, since no timeout covers the lookup of a server's name."""
    from urllib.request import Request, urlopen

    import sdrbench
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    dataset = sdrbench.catalog()["datasets"][file.dataset]
    mirror = hf_hub_url(dataset["repo"], file.path, repo_type="dataset", revision=dataset["revision"])
    archive = dataset["variants"][file.variant]["archive"]["url"]
    answer: Future[int] = Future()

    def ask() -> None:
        try:
            if source == "hf":
                answer.set_result(get_hf_file_metadata(mirror).size or 0)
            else:
                with urlopen(Request(archive, headers={"User-Agent": "gpress"}, method="HEAD")) as reply:
                    answer.set_result(int(reply.headers.get("Content-Length", 0)))
        except Exception as error:
            answer.set_exception(error)

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(_PATIENCE)
    if not answer.done():
        raise TimeoutError(f"the server did not answer in {_PATIENCE} s")
    return answer.result()


def _cache() -> Path | None:
    """The package expands ~ for one of its two sources only."""
    folder = os.environ.get("SDRBENCH_CACHE")
    return None if folder is None else Path(folder).expanduser()


def _advice(file: "sdrbench.Field") -> str:
    name = f"{file.dataset}/{file.variant}"
    stand_ins = [each.stand_in for each in catalogue().values() if each.sdrbench == name and each.stand_in]
    return (
        f"run `gpress fetch {name}` where there is a network, or set SDRBENCH_DATA to a folder that holds it"
    ) + "".join(f"; or ask for the generated {each} instead" for each in stand_ins)


def _is_genuine(file: "sdrbench.Field") -> bool:
    path = local_copy(file).resolve()  # removing only a link would bring back the same file
    with reading(path):
        genuine = file_sha256(path) == file.sha256
    if not genuine:
        _log.warning(
            "%s fails SDRBench's SHA-256, so it is marked unverified; remove it and fetch it again", path
        )
    return genuine
