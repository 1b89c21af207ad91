"""`cuszi`'s own entropy coder against nvCOMP's, on the same symbols. Needs a GPU and $GPRESS_SAMPLES.

    python benchmarks/cuszi_coders.py

nvCOMP is given the one-byte symbols alone, in its default chunks: anchors, wide codes and exact values cost
it nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy
import numpy as np

import compressors
from compressors.arrays import Array, address_of, as_bytes, move
from compressors.bounds import value_range
from compressors.native.cuszi.gpu import GpuPlan
from harness.measure.timer import device_seconds, sample_until_steady
from harness.report.table import Cell, Table, number
from harness.run.planning import plan_work
from harness.sweep.loading import load_sweep
from harness.sweep.schema import TimingSettings

UNWRITTEN = 2**32 - 1  # marks the padding of bricks, which nvCOMP is spared

Stage = tuple[str, dict[str, Any]]
HUFFMAN: Stage = "nvcomp-gdeflate", {"level": 0}
ANS: Stage = "nvcomp-ans", {}
BITCOMP: Stage = "nvcomp-bitcomp", {}
CODERS: dict[str, list[Stage]] = {
    "GDeflate's Huffman, then Bitcomp": [HUFFMAN, BITCOMP],
    "ANS": [ANS],
    "ANS, then Bitcomp": [ANS, BITCOMP],
    "Zstd": [("nvcomp-zstd", {})],
}


def seconds(*steps: Callable[[], object]) -> float:
    def call() -> None:
        for step in steps:
            step()

    call()
    stream, settings = cupy.cuda.get_current_stream(), TimingSettings(min_samples=3, max_seconds=0.02)
    return sample_until_steady(lambda: device_seconds(call, stream), settings).seconds


def run(plan: compressors.Plan, data: Array) -> tuple[Array, Array]:
    """The payload, and the seconds to compress and to decompress."""
    buffer, decoded = plan.new_buffer(), plan.new_array()
    forth = seconds(partial(plan.compress, data, buffer))
    payload = buffer[: plan.payload_size()]
    return payload, np.array([forth, seconds(partial(plan.decompress, payload, decoded))])


def compare(data: Array, rel_bound: float) -> Iterator[tuple[str, list[float]]]:
    """Each coder's ratio, and its two speeds with the predictor's time included."""
    plan = compressors.create("cuszi").prepare(data.shape, data.dtype, value_range(data).scaled(rel_bound))
    assert isinstance(plan, GpuPlan)
    payload, times = run(plan, data)
    yield "cuszi's own", [data.nbytes / payload.size, *data.nbytes / times / 1e9]

    (spline,), words, decoded = plan.predictors, plan.workspace.symbols.view(np.uint32), plan.new_array()
    words.fill(UNWRITTEN)
    forth = seconds(partial(spline.encode, address_of(data)))
    back = seconds(partial(plan.read_head, payload), partial(spline.decode, address_of(decoded)))
    predictor_times, symbols = np.array([forth, back]), words[words != UNWRITTEN]
    for label, stages in CODERS.items():
        coded, times = as_bytes(symbols), predictor_times
        for name, options in stages:
            with compressors.create(name, **options).prepare(coded.shape, coded.dtype) as stage:
                coded, more = run(stage, coded)
            times = times + more
        yield label, [data.nbytes / coded.size, *data.nbytes / times / 1e9]


def read_fields(sweep: str) -> dict[str, Array]:
    fields = (work.field for work in plan_work(load_sweep(sweep)))
    return {field.dataset: move(field.source.read("gpu"), "gpu") for field in fields}


if __name__ == "__main__":
    small, large = read_fields("rate-distortion"), read_fields("speed")
    sample_ratios = defaultdict(list)
    for name in ("isabel", "vorticity", "cesm"):
        for bound in (1e-2, 1e-3, 1e-4):
            for label, results in compare(small[name], bound):
                sample_ratios[label].append(results[0])
    wavefield, isabel = dict(compare(large["rtm"], 1e-2)), dict(compare(large["isabel"], 1e-3))
    rows: list[list[str | Cell]] = [
        [label, *map(number, (np.exp(np.log(ratios).mean()), wavefield[label][0], *isabel[label][1:]))]
        for label, ratios in sample_ratios.items()
    ]
    header = ["Coder", "Samples' ratio", "Wavefield's ratio at 1e-2", "Compress GB/s", "Decompress GB/s"]
    print(Table("Speeds are on mirrored Isabel at 1e-3", header, rows, 1, []).to_markdown())
