"""Our nvCOMP wrappers against NVIDIA's Python binding, to show that they do not hold nvCOMP back.

pip install nvidia-nvcomp-cu13==6.0.0.12
python benchmarks/nvcomp_binding.py
"""

from collections.abc import Callable
from typing import Any

import cupy
from nvidia import nvcomp

import compressors
from compressors.arrays import Array, as_bytes
from harness.data.generators.rtm import REFERENCE_SHAPE, Solver
from harness.measure.timer import device_seconds, sample_until_steady
from harness.report.table import Table
from harness.sweep.schema import TimingSettings

# The element types that our wrappers choose for float32.
ALGORITHMS = {"LZ4": "<u4", "ANS": "<f4", "Cascaded": "<i4", "Bitcomp": "<f4"} | dict.fromkeys(
    ["Snappy", "Zstd", "Deflate", "GDeflate", "Gzip"]
)


def speeds(data: Array, *calls: Callable[[], object]) -> str:
    def gb_s(call: Callable[[], object]) -> float:
        call()
        stream, settings = cupy.cuda.get_current_stream(), TimingSettings(max_seconds=0.1)
        return float(
            data.nbytes / sample_until_steady(lambda: device_seconds(call, stream), settings).seconds / 1e9
        )

    return " / ".join(f"{gb_s(call):.0f}" for call in calls)


def through_wrapper(algorithm: str, data: Array) -> list[str]:
    with compressors.create(f"nvcomp-{algorithm}").prepare(data.shape, data.dtype) as plan:
        buffer, decoded = plan.new_buffer(), plan.new_array()
        plan.compress(data, buffer)
        payload = buffer[: plan.payload_size()]
        both = speeds(data, lambda: plan.compress(data, buffer), lambda: plan.decompress(payload, decoded))
    return [f"{data.nbytes / payload.size:.3f}", both]


def through_binding(algorithm: str, data: Array) -> list[str]:
    """With its configurations and outputs made ahead, so that it neither waits nor allocates."""
    stream = cupy.cuda.get_current_stream().ptr

    def wrap(array: Array) -> Any:
        return nvcomp.as_array(as_bytes(array), cuda_stream=stream)

    typed = {"data_type": ALGORITHMS[algorithm]} if ALGORITHMS[algorithm] else {}
    codec, source = nvcomp.Codec(algorithm=algorithm, cuda_stream=stream, **typed), wrap(data)
    encoding = codec.compression_config(data.nbytes)
    decoding = codec.decompression_config(encoding)
    buffer, decoded = (
        wrap(cupy.empty(codec.get_max_comp_buffer_size(source), "u1")),
        wrap(cupy.empty_like(data)),
    )
    payload = codec.encode(source, out=buffer, compression_config=encoding)
    ratio = data.nbytes / payload.buffer_size
    both = speeds(
        data,
        lambda: codec.encode(source, out=buffer, compression_config=encoding),
        lambda: codec.decode(payload, out=decoded, decompression_config=decoding),
    )
    return [f"{ratio:.3f}", both]


if __name__ == "__main__":
    with cupy.cuda.Stream(non_blocking=True):
        wavefield = Solver(REFERENCE_SHAPE, "gpu").pressure_at(1400)
        rows = [
            [name, *through_wrapper(name, wavefield), *through_binding(name, wavefield)]
            for name in ALGORITHMS
        ]
    header = ["Algorithm", "Ratio", "GB/s", "Binding's ratio", "Binding's GB/s"]
    print(Table("The generated wavefield, compress / decompress", header, rows, 1, []).to_markdown())
