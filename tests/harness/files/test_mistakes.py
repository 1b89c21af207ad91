"""A mistake gives one line, and leaves every file as it was."""

import errno
import os
import signal
from pathlib import Path

import numpy as np
import pytest

import compressors
from compressors.stream.slabbed import SlabWriter
from tests.helpers import assert_within_bound, waves

FIELD = waves((20, 30))


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture(autouse=True)
def _files(gpress):
    np.save("x.npy", FIELD)
    np.savez("two.npz", a=FIELD, b=FIELD)
    FIELD.tofile("x.raw")
    Path("x.rsf").write_text("n1=30 n2=20 data_format=native_float in=x.raw")
    Path("x.gprs").write_bytes(stream := compressors.compress(FIELD, abs_bound=1e-2, device="cpu"))
    Path("cut.gprs").write_bytes(stream[:-1])
    Path("empty").touch()
    Path("link").symlink_to("x.npy")
    Path("folder").mkdir()
    os.link("x.npy", "hard")
    os.mkfifo("pipe")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compress x.npy x.gprs --abs 1", "x.gprs exists; choose another name, or replace it with --force"),
        ("decompress x.gprs x.raw", "--force"),
        *((f"compress x.npy {same} --abs 1 -f", "is the input") for same in ("./x.npy", "link", "hard")),
        ("compress x.rsf x.raw --abs 1 -f", "is the input"),
        ("decompress x.gprs x.gprs -f", "is the input"),
        *((f"compress x.npy {odd} --abs 1 -f", "not a regular file") for odd in ("folder", "pipe")),
        *((f"{line} --abs 1", "not a regular file") for line in ("compress folder y", "compress pipe y")),
        ("info pipe", "not a regular file"),
        ("compress x.npy no/y --abs 1", "there is no folder"),
        ("compress x.npy y.npy --abs 1", "would not be npy"),
        *((line, "standard output") for line in ("compress x.npy - --abs 1", "decompress x.gprs -")),
        ("compress x.gprs y --abs 1", "x.gprs is compressed already"),
        ("compress none y --abs 1", "there is no file none"),
        ("decompress none y", "cannot read none"),
        ("compress x.npy y", "needs one bound"),
        ("compress x.npy y --abs 1 --rel 1", "give --rel or --abs, not both"),
        *((f"compress x.npy y --rel {bound}", "--rel must be") for bound in ("0", "-1", "nan", "inf")),
        ("compress x.npy y --abs 1 --codec cuzsp", "Did you mean 'cuszp'"),
        ("compress x.npy y --abs 1 --option mode", "KEY=VALUE"),
        ("compress x.npy y --abs 1 --option mod=plain", "Did you mean 'mode'"),
        ("compress x.npy y --abs 1 --device tpu", "'cpu' or 'gpu'"),
        ("compress x.npy y --abs 1 --slab-size 256", "is its unit missing"),
        ("compress x.npy y --abs 1 --slab-size 1,5GB", "--slab-size must be a size"),
        ("compress x.npy y --abs 1 --fill-value 1e99", "cannot hold"),
        ("compress x.npy y --abs 1 --format zip", "unknown format 'zip'"),
        ("compress x.npy y --abs 1 --shape 600", "shape does not apply"),
        ("compress two.npz y --abs 1", "holds a, b; choose one with --field"),
        ("compress two.npz y --abs 1 --field c", "--field: there is no 'c'"),
        ("compress x.raw y --abs 1", "give its shape"),
        ("compress x.raw y --abs 1 --shape 20x30 --dtype f8", "is it float32?"),
        ("compress x.raw y --abs 1 --shape 20x30 --dtype float", "--dtype: "),
        ("compress x.raw y --abs 1 --shape 20x0 --dtype f4", "--shape: "),
        ("compress x.raw y --abs 1 --byte-order middle", "--byte-order: "),
        ("decompress x.gprs y.h5", "would not be hdf5"),
        ("decompress x.gprs y --max-bytes 2kB", "pass --max-bytes=2400"),
        ("decompress cut.gprs x.raw -f", "cut.gprs: the stream fails its checksum"),
        ("info cut.gprs", "cut.gprs: the stream fails its checksum"),
        ("info empty", "cut short"),
        ("info x.npy", "not a gpress stream"),
    ],
)
def test_mistake(gpress, line, message):
    before = contents()
    (printed,) = gpress(line, 2).splitlines()
    assert message in printed
    assert contents() == before


@pytest.mark.parametrize("line", ["decompress x.gprs", "compress x.npy --abs 1"])
def test_file_behind_a_descriptor_is_not_replaced(gpress, line):
    with Path("x.raw").open("ab") as appending:
        Path("stdout").symlink_to(f"/proc/self/fd/{appending.fileno()}")  # as /dev/stdout is
        before = contents()
        for target in ("stdout", f"/dev/fd/{appending.fileno()}"):
            assert "standard output" in gpress(f"{line} {target} --force", 2)
        assert contents() == before


@pytest.mark.parametrize("moment", ["__init__", "parts"])
def test_input_that_changes_between_or_during_the_passes_leaves_nothing(gpress, monkeypatch, moment):
    real = getattr(SlabWriter, moment)
    monkeypatch.setattr(SlabWriter, moment, lambda *arguments: os.utime("x.npy", (0, 0)) or real(*arguments))
    assert "x.npy changed while it was being read" in gpress("compress x.npy y --rel 1e-3", 2)
    assert not Path("y").exists()


@pytest.fixture
def _own_signals():
    """Puts back what a test sets. It cannot rely on what it finds, since a background job ignores these."""
    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGHUP)}
    yield
    for number, handler in earlier.items():
        signal.signal(number, handler)


@pytest.mark.usefixtures("_own_signals")
@pytest.mark.parametrize("fault", ["full disk", "SIGTERM", "SIGHUP", "SIGINT"])
def test_command_that_is_stopped_midway_leaves_nothing(gpress, monkeypatch, fault):
    before, parts = contents(), SlabWriter.parts

    def stop_at_the_second(writer, number, values):
        if number and fault == "full disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if number:
            signal.raise_signal(getattr(signal, fault))
        return parts(writer, number, values)

    monkeypatch.setattr(SlabWriter, "parts", stop_at_the_second)
    status = 2 if fault == "full disk" else 128 + getattr(signal, fault)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    gpress("compress x.npy x.gprs --abs 1 --slab-size 1KiB --force", status)
    assert contents() == before


@pytest.mark.usefixtures("_own_signals")
def test_command_under_nohup_outlives_its_terminal(gpress, monkeypatch):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGHUP))
    assert_within_bound(FIELD, gpress.round_trip("x.npy", "--abs 1")[0], 1)


def test_stream_from_the_library_is_written_through_a_link(gpress):
    gpress("decompress x.gprs link --force")
    assert Path("link").is_symlink()
    assert_within_bound(FIELD, np.fromfile("x.npy", "f4").reshape(FIELD.shape), 1e-2)
    assert "abs_bound         0.01\n" in gpress("info x.gprs")
