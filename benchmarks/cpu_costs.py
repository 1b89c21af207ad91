"""The native codecs' C++ on more and more cores, on one small chunk, and its memory.

    python benchmarks/cpu_costs.py

It needs $GPRESS_SAMPLES. The data is mirrored Isabel, at a relative bound of 1e-3.
The table of the most memory is on noise, whose codes are as wide as they can be.
"""

import ctypes
import math
import os
import re
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import compressors
from compressors import Codec
from compressors.options import usable_threads
from harness.data import resolve_fields
from harness.measure.machine import device_name
from harness.report.table import Table, digits
from harness.sweep.dataset_entry import DatasetEntry

CODECS = "cuszp", "cuszi"
SHAPE, CHUNK = (512, 512, 512), 16
# These fill cuszi's bricks least.
NARROW = [(2,), (3,), (5,), (9,), (3, 2), (6, 2), (3, 3), (3, 5), (6, 5), (4, 4), (256, 256)]
NOISE_VALUES = 1 << 24


def least_seconds(call: Any, number: int = 1) -> float:
    return min(timeit.repeat(call, number=number, repeat=5)) / number


def megabytes_used(call: Any) -> float:
    """The rise of the process's resident memory, at its peak."""

    def kibibytes(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would serve, unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = kibibytes("VmRSS")
    call()
    return (kibibytes("VmHWM") - before) * 1024 / 1e6


def round_trip(codec: Codec, data: NDArray[Any], bound: float) -> tuple[list[Any], list[float]]:
    """The two calls, and the megabytes that each used."""
    plan = codec.prepare(data.shape, data.dtype, bound, "cpu")
    buffer, out = plan.new_buffer(), plan.new_array()
    buffer[:], out[...] = 1, 1  # so that their pages count as the caller's
    compress = partial(plan.compress, data, buffer)
    memory = [megabytes_used(compress)]
    decompress = partial(plan.decompress, buffer[: plan.payload_size()], out)
    memory.append(megabytes_used(decompress))
    if abs(out - data).max() > bound:
        raise AssertionError(f"{type(codec).__name__} broke its bound")
    return [compress, decompress], memory


def by_threads(name: str, data: NDArray[Any], bound: float, threads: int) -> list[str]:
    calls, memory = round_trip(compressors.create(name, threads=threads), data, bound)
    speeds = [data.nbytes / least_seconds(call) / 1e9 for call in calls]
    return [name, str(threads), " / ".join(map(digits, speeds)), " / ".join(f"{each:.1f}" for each in memory)]


def by_chunk(name: str, data: NDArray[Any], bound: float) -> list[str]:
    chunk = data[:CHUNK, :CHUNK, :CHUNK].copy()
    compress = partial(compressors.compress, chunk, name, abs_bound=bound, device="cpu")
    decompress = partial(compressors.decompress, compress(), device="cpu")
    return [name, " / ".join(f"{least_seconds(call, 100) * 1e6:.0f}" for call in (compress, decompress))]


def by_predictor(predictor: str) -> list[str]:
    codec, random = compressors.create("cuszi", predictor=predictor), np.random.default_rng(0)
    noise = random.uniform(-(2**22), 2**22, NOISE_VALUES).astype("f4")
    noise[random.random(noise.size) < 0.02] = 1e20  # so that most bricks have an exact value
    shares = {}
    for rest in NARROW:
        data = noise[: noise.size - noise.size % math.prod(rest)].reshape(-1, *rest)
        shares["×".join(map(str, ("N", *rest)))] = max(round_trip(codec, data, 0.5)[1]) * 1e6 / data.nbytes
    worst = max(shares, key=shares.__getitem__)
    return [predictor, worst, f"{shares[worst]:.2f}"]


def main() -> None:
    entry = DatasetEntry(path="isabel_pressure.raw", shape=(100, 100, 100), dtype="float32", mirror=SHAPE)
    (field,) = resolve_fields(entry, Path(os.environ["GPRESS_SAMPLES"]))
    data, cores = field.load("cpu"), usable_threads("all")
    bound = 1e-3 * float(data.max() - data.min())
    print(f"{device_name('cpu')}, {compressors.create('cuszp').implementation('cpu')}\n")

    counts = sorted({1, *(each for each in (4, 8, 16, 32, 64) if each < cores), cores})
    rows = [by_threads(name, data, bound, threads) for name in CODECS for threads in counts]
    header = ["Codec", "Threads", "GB/s", "MB beyond input and output"]
    print(Table(f"An array of {data.nbytes / 1e6:.0f} MB", header, rows, 1, []).to_markdown())
    rows = [by_chunk(name, data, bound) for name in CODECS]
    print(Table(f"One chunk of {CHUNK}³ through the library", ["Codec", "µs"], rows, 1, []).to_markdown())
    rows = [by_predictor(each) for each in ("spline", "lorenzo", "auto")]
    header = ["Predictor", "Shape", "Times the array"]
    print(Table("The most memory that cuszi takes", header, rows, 2, []).to_markdown())


if __name__ == "__main__":
    main()
