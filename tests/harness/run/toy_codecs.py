"""Codecs that misbehave on request. conftest.py registers them as a plugin would."""

import ctypes
import os
import subprocess
import time
import zlib
from pathlib import Path
from typing import Literal

import numpy as np

from compressors import Codec, CodecOptions, HostCodec, Kind, Plan
from compressors.arrays import array_module


class MoodyOptions(CodecOptions):
    fault: Literal[
        "none",
        "segfault",
        "exit",
        "hang",
        "raise",
        "memory",
        "scribble",
        "sort",
        "overwrite",
        "spawn",
        "corrupt",
        "orphan",
        "withhold",
        "unstartable",
        "babble",
        "miscount",
        "count-and-crash",
        "wrong-region",
    ] = "none"
    unless: str = ""  # a file whose existence cures the fault
    level: int = 1


class Moody(HostCodec):
    Options = MoodyOptions
    kind = Kind.LOSSLESS

    def __init__(self, **options):
        super().__init__(**options)
        if self.options.fault == "unstartable":
            raise OSError("libmoody.so is missing")

    @property
    def version(self):
        return os.environ.get("MOODY_VERSION", "1")

    def encode(self, data, job):
        if log := os.environ.get("MOODY_LOG"):
            with open(log, "a") as file:
                print(os.getpid(), self.options.fault, self.options.level, file=file)
        match "none" if self.options.unless and Path(self.options.unless).exists() else self.options.fault:
            case "segfault":
                ctypes.string_at(1)
            case "orphan":
                if os.fork():
                    os._exit(9)
                time.sleep(600)
            case "withhold":
                self.withheld = data.copy()
                return b"?"
            case "exit":
                os._exit(7)
            case "hang":
                time.sleep(600)
            case "raise":
                raise RuntimeError("out of\nsorts")
            case "memory":
                np.empty(2**60, np.uint8)
            case "scribble":
                ctypes.memset(data.ctypes.data, 0, data.nbytes)
            case "sort":
                data.reshape(-1).sort()
            case "overwrite":
                with open("field.npy", "r+b") as file:
                    np.save(file, np.zeros_like(data))
            case "spawn":
                subprocess.run(["sh", "-c", "echo $$ > child; exec sleep 600"])
            case "corrupt":
                data = data + 1
        return zlib.compress(data, 1)

    def decode(self, payload, job):
        if hasattr(self, "withheld"):
            return self.withheld
        return np.frombuffer(zlib.decompress(payload), job.dtype)

    def make_plan(self, job):
        plan = super().make_plan(job)
        if self.options.fault == "babble":
            plan.effective_bound = "tight"
        if self.options.fault == "wrong-region":
            plan.decode_region = lambda _, ranges: np.zeros(tuple(map(len, ranges)), job.dtype)
        return plan

    def counters(self, payload, job):
        if self.options.fault == "count-and-crash":
            ctypes.string_at(1)
        return (
            {"header_bytes": 2, "first": payload[0], "word": "many"}
            if self.options.fault == "miscount"
            else {}
        )


class SloppyOptions(CodecOptions):
    excess: float = 1.0


class Sloppy(HostCodec):
    """Every value is off by `excess` times the bound, and NaN becomes zero."""

    Options = SloppyOptions
    kind = Kind.ERROR_BOUNDED

    def encode(self, data, job):
        return data.tobytes()

    def decode(self, payload, job):
        return np.nan_to_num(np.frombuffer(payload, job.dtype) + self.options.excess * job.abs_bound)


class Sorter(Sloppy):
    def encode(self, data, job):
        data.reshape(-1).sort()
        return data.tobytes()


class Coarse(Sloppy):
    """Rounds integers to multiples of 256, as a detour through float64 does to large ones."""

    def encode(self, data, job):
        return data.astype("f8").astype(data.dtype).tobytes()

    def decode(self, payload, job):
        return np.frombuffer(payload, job.dtype)


class LevelsOptions(CodecOptions):
    rate: float = 8


class Levels(HostCodec):
    """Fixed-rate: 2^rate evenly spaced levels, packed as the digits of one integer."""

    Options = LevelsOptions
    stored_options = ("rate",)
    kind = Kind.FIXED_RATE

    def encode(self, data, job):
        levels, low, high, number = max(round(2**self.options.rate), 2), data.min(), data.max(), 1
        for digit in np.rint((data.ravel() - low) / (high - low) * (levels - 1)):
            number = number * levels + min(int(digit), levels - 1)
        return np.float64([low, high]).tobytes() + number.to_bytes((number.bit_length() + 7) // 8)

    def decode(self, payload, job):
        levels, digits = max(round(2**self.options.rate), 2), []
        (low, high), number = np.frombuffer(payload[:16]), int.from_bytes(payload[16:])
        for _ in range(job.size):
            number, digit = divmod(number, levels)
            digits.append(digit)
        return low + np.float64(digits[::-1]) / (levels - 1) * (high - low)


class WildOptions(CodecOptions):
    fault: Literal[
        "none", "illegal-access", "memory", "hang", "own-stream", "own-stream-and-wait", "lazy", "sort"
    ] = "none"


class Wild(Codec):
    """Copies on the GPU, with 8 MiB of scratch in CuPy's pool and 32 MiB outside it."""

    Options = WildOptions
    kind = Kind.LOSSLESS
    devices = ("gpu",)

    def make_plan(self, job):
        return _WildPlan(job, self.options.fault)


class _WildPlan(Plan):
    def __init__(self, job, fault):
        super().__init__(job, job.nbytes)
        self.fault, self.cupy = fault, array_module("gpu")
        self.pooled = self.cupy.empty(2**50 if fault == "memory" else 2**23, "u1")
        self.outside = self.cupy.cuda.Memory(2**25)
        self.own_stream = self.cupy.cuda.Stream(non_blocking=True)

    def encode(self, data, buffer):
        long_spin = "for (long long start = clock64(); clock64() - start < 3e10;);"
        if body := {"illegal-access": "*(int*)8 = 1;", "hang": long_spin}.get(self.fault):
            self.cupy.RawKernel(f'extern "C" __global__ void wild() {{ {body} }}', "wild")((1,), (1,), ())
        if self.fault == "sort":
            data.reshape(-1).sort()
        self.work = lambda: self.cupy.copyto(buffer, data.reshape(-1).view("u1"))
        if self.fault.startswith("own-stream"):
            with self.own_stream:
                self.work()
            if self.fault.endswith("wait"):
                self.own_stream.synchronize()
        elif self.fault != "lazy":
            self.work()

    def payload_size(self):
        if self.fault == "lazy":
            self.work()
        self.cupy.cuda.Device().synchronize()
        return self.job.nbytes

    def decode(self, payload, out):
        out.reshape(-1).view("u1")[:] = payload

    def close(self):
        self.outside = self.work = None


class Hoarder(Wild):
    """Keeps a workspace at the driver and one in CuPy's pool, from its first plan on."""

    workspaces = None

    def make_plan(self, job):
        cupy = array_module("gpu")
        Hoarder.workspaces = Hoarder.workspaces or (cupy.cuda.Memory(18 * 2**20), cupy.empty(2**20, "u1"))
        return super().make_plan(job)
