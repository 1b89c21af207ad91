"""What a caller of the library or of the file commands gets, by the host's clock.

    python benchmarks/calls.py [overhead] [host] [batch] [cold] [files]

It needs a GPU and $GPRESS_SAMPLES. Arrays are the Isabel sample, mirrored, at relative bound 1e-3. Every
result is checked against the bound. `files` takes 9 GB in /dev/shm.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cupy
import numpy as np

import compressors
from compressors import ArrayList, Kind
from compressors.arrays import Array, move
from compressors.bounds import Bound, value_range
from compressors.verify import has_wrong_values
from harness.data.field import reflect_to
from harness.measure.machine import device_name

SAMPLE = np.fromfile(Path(os.environ["GPRESS_SAMPLES"]) / "isabel_pressure.raw", "f4").reshape(100, 100, 100)
REL_BOUND = 1e-3
BOUND = value_range(SAMPLE).scaled(REL_BOUND)
SMALL, HURRICANE, CUBE, FILE = (16, 64, 64), (100, 500, 500), (512, 512, 512), (1000, 1000, 1000)
BATCH = 1000

Row = tuple[str, ...]


def isabel(shape: tuple[int, ...]) -> Array:
    return reflect_to(cupy.asarray(SAMPLE), shape)


def seconds(call: Callable[[], object], samples: int) -> float:
    """The median, from an idle GPU until it is idle again. Freeing the result is not counted."""
    times = []
    for _ in range(2 + samples):
        cupy.cuda.runtime.deviceSynchronize()
        started = time.perf_counter()
        result = call()
        cupy.cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - started)
        del result
    return statistics.median(times[2:])


def check(original: Array, decoded: Array, kind: Kind = Kind.ERROR_BOUNDED) -> None:
    if has_wrong_values(move(original, "gpu"), move(decoded, "gpu"), kind, Bound("abs", BOUND)):
        raise SystemExit("a round trip broke its bound")


def overhead() -> Iterator[Row]:
    for codec in ("cuszp", "cuszi"):
        for shape in (SMALL, HURRICANE):
            yield from _overhead(codec, isabel(shape))


def _overhead(codec: str, data: Array) -> Iterator[Row]:
    stream: Any = compressors.compress(data, codec, abs_bound=BOUND)
    check(data, compressors.decompress(stream))
    plan = compressors.create(codec).prepare(data.shape, data.dtype, BOUND, "gpu")
    buffer, out = plan.new_buffer(), plan.new_array()

    def compress() -> None:
        plan.compress(data, buffer)
        plan.payload_size()

    def decompress() -> None:
        plan.decompress(stream.payload, out)
        plan.wait()

    calls = (
        partial(compressors.compress, data, codec, abs_bound=BOUND),
        partial(compressors.decompress, stream),
    )
    own, whole = ([1e6 * seconds(call, 200) for call in pair] for pair in ((compress, decompress), calls))
    yield f"`{codec}`, {data.nbytes / 1e6:.3g} MB on the GPU: a plan", *(f"{each:.0f} µs" for each in own)
    yield "What the call adds to that", *(f"{each:.0f} µs" for each in np.subtract(whole, own))


def host() -> Iterator[Row]:
    pageable = move(isabel(CUBE), "cpu")
    pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(pageable.nbytes), "f4", pageable.size).reshape(CUBE)
    for codec in ("cuszp", "cuszi"):
        pinned[...] = pageable
        for name, data, out in (("NumPy array", pageable, None), ("pinned, and as `out`", pinned, pinned)):
            stream = compressors.compress(data, codec, abs_bound=BOUND)
            there = seconds(partial(compressors.compress, data, codec, abs_bound=BOUND), 5)
            back = seconds(partial(compressors.decompress, stream, out=out), 5)
            check(pageable, compressors.decompress(stream, out=out))
            what = f"`{codec}`, 512 MiB {name}, ratio {data.nbytes / len(stream):.1f}"
            yield what, *(f"{data.nbytes / each / 1e9:.1f} GB/s" for each in (there, back))


def batch() -> Iterator[Row]:
    """Each array is an allocation of its own, and their order in memory is not the batch's."""
    whole = isabel((BATCH * SMALL[0], *SMALL[1:]))
    order = np.random.default_rng(0).permutation(BATCH).tolist()
    copies = {each: whole[each * SMALL[0] :][: SMALL[0]].copy() for each in order}
    arrays = [copies[each] for each in range(BATCH)]
    yield from _batch("cuszp", BOUND, arrays, whole)
    on_host = list(move(whole, "cpu").reshape(BATCH, *SMALL))
    yield _many("`cuszp`, the same as NumPy arrays, by the `_many` calls", "cuszp", BOUND, on_host, whole)
    if not compressors.create("nvcomp-ans").unavailable("gpu"):
        yield from _batch("nvcomp-ans", None, arrays, whole)


def _many(what: str, codec: str, bound: float | None, arrays: list[Array], whole: Array) -> Row:
    streams = compressors.compress_many(arrays, codec, abs_bound=bound)
    decoded = compressors.decompress_many(streams)
    check(whole, cupy.get_array_module(decoded[0]).concatenate(decoded), compressors.create(codec).kind)
    there = seconds(partial(compressors.compress_many, arrays, codec, abs_bound=bound), 9)
    return what, *_milliseconds(there, seconds(partial(compressors.decompress_many, streams), 9))


def _batch(codec: str, bound: float | None, arrays: list[Array], whole: Array) -> Iterator[Row]:
    yield _many(
        f"`{codec}`, {BATCH} arrays of 256 KiB on the GPU, by the `_many` calls", codec, bound, arrays, whole
    )
    with compressors.create(codec).prepare_batch(BATCH, SMALL, "f4", bound, "gpu") as prepared:
        listed, outs = ArrayList(arrays), ArrayList([cupy.empty_like(each) for each in arrays][::-1])
        prepared.compress(listed, buffer := prepared.new_buffer())
        payloads = prepared.payloads(buffer)

        def compress(given: Any) -> None:
            prepared.compress(given, buffer)
            prepared.payload_sizes()

        def decompress(*given: Any) -> None:
            prepared.decompress(*given)
            prepared.wait()

        for name, form in (("`ArrayList`s", lambda each: each), ("plain lists", list)):
            there = seconds(partial(compress, form(listed)), 20)
            back = seconds(partial(decompress, form(payloads), form(outs)), 20)
            yield f"The same through a prepared batch, with {name}", *_milliseconds(there, back)
        check(whole, cupy.concatenate(list(outs)), compressors.create(codec).kind)


def _milliseconds(*times: float) -> list[str]:
    return [f"{1e3 * each:.2f} ms" for each in times]


FIRST_CALL = """
import sys, time, cupy, numpy, compressors
data = cupy.asarray(numpy.random.default_rng(0).random((100, 100, 100), "f4"))
started = time.perf_counter()
stream = compressors.compress(data, sys.argv[1], abs_bound=0.01)
compressed = time.perf_counter()
compressors.decompress(stream)
print(compressed - started, time.perf_counter() - compressed)
"""


def cold() -> Iterator[Row]:
    """In a new process that has started CUDA, with gpress's, CuPy's and the driver's caches all empty."""
    for codec in ("cuszp", "cuszi"):
        with tempfile.TemporaryDirectory() as empty:
            caches = dict.fromkeys(["GPRESS_CACHE", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"], empty)
            printed = subprocess.check_output(
                [sys.executable, "-c", FIRST_CALL, codec], env=os.environ | caches
            )
        yield (
            f"`{codec}`, the first call with nothing compiled",
            *(f"{float(each):.2f} s" for each in printed.split()),
        )


def files() -> Iterator[Row]:
    """Whole processes, with their kernels compiled."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        folder = Path(name)
        original, packed, back = (folder / each for each in ("x.npy", "x.gprs", "back.npy"))
        gpress = sys.executable, "-m", "harness"
        np.save(original, move(data := isabel(FILE), "cpu"))
        there = _process_seconds(*gpress, "compress", original, packed, "--rel", REL_BOUND)
        returning = _process_seconds(*gpress, "decompress", packed, back)
        check(data, np.load(back, mmap_mode="r"))
        yield "`gpress compress --rel` and `decompress`, 4 GB in /dev/shm", there, returning
        back.unlink()
        yield "`cp` of that file", _process_seconds("cp", original, back), ""


def _process_seconds(*command: object) -> str:
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return f"{time.perf_counter() - started:.2f} s"


PARTS = {each.__name__: each for each in (overhead, host, batch, cold, files)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=[*PARTS, "all"], default="all")
    asked = parser.parse_args().parts
    machine = f"{device_name('gpu')}, {len(os.sched_getaffinity(0))} cores"
    print(f"| {machine} | Compress | Decompress |\n|---|--:|--:|")
    for part in PARTS if "all" in asked else asked:
        for row in PARTS[part]():
            print(f"| {' | '.join(row)} |", flush=True)
