"""Codecs with one deliberate fault each, and sound ones that are merely unusual."""

import ctypes
import os
import time
from pathlib import Path
from typing import Literal

import numpy as np

from compressors import Codec, CodecError, CodecOptions, HostCodec, Kind, Plan
from compressors.arrays import address_of, array_module, as_bytes

HOARD = []
SEEN = []


class CopyPlan(Plan):
    def __init__(self, job):
        super().__init__(job, job.nbytes)
        self.xp = array_module(job.device)

    def encode(self, data, buffer):
        self.xp.copyto(buffer[: data.nbytes], as_bytes(data))

    def payload_size(self):
        self.wait()
        return self.job.nbytes

    def decode(self, payload, out):
        self.xp.copyto(as_bytes(out)[: payload.size], payload)

    def scribble(self, array, offset, count):
        if self.job.device == "gpu":
            self.xp.cuda.runtime.memsetAsync(address_of(array) + offset, 0, count, self.stream.ptr)
        else:
            ctypes.memset(address_of(array) + offset, 0, count)


class Copy(Codec):
    kind = Kind.LOSSLESS
    devices = ("gpu", "cpu")
    dtypes = ("float32",)
    Plan = CopyPlan

    def make_plan(self, job):
        return self.Plan(job)


class SkipsTheLastValue(Copy):
    class Plan(CopyPlan):
        def decode(self, payload, out):
            super().decode(payload[:-4] if out.size == 1025 else payload, out)


class OverrunsBuffer(Copy):
    class Plan(CopyPlan):
        def encode(self, data, buffer):
            super().encode(data, buffer)
            if data.size == 33:
                self.scribble(buffer, buffer.size, 12)


class UnderrunsOutput(Copy):
    class Plan(CopyPlan):
        def decode(self, payload, out):
            super().decode(payload, out)
            if out.size == 33:
                self.scribble(out, -8, 8)


class ChangesData(Copy):
    class Plan(CopyPlan):
        def encode(self, data, buffer):
            super().encode(data, buffer)
            if data.size == 33:
                self.scribble(data, 0, 4)


class ChangesPayload(Copy):
    class Plan(CopyPlan):
        def decode(self, payload, out):
            super().decode(payload, out)
            if out.size == 33:
                self.scribble(payload, 0, 4)


class UnderstatesSize(Copy):
    """Reads what it needs from beyond the payload, as a kernel that is given a pointer can."""

    devices = ("cpu",)

    class Plan(CopyPlan):
        def payload_size(self):
            return 16 if self.job.shape == (32768,) else self.job.nbytes

        def decode(self, payload, out):
            ctypes.memmove(address_of(out), address_of(payload), out.nbytes)


class OverstatesSize(Copy):
    class Plan(CopyPlan):
        def payload_size(self):
            return self.job.nbytes + (self.job.size == 33)


class WorksOnce(Copy):
    class Plan(CopyPlan):
        first = None

        def encode(self, data, buffer):
            self.first = data.copy() if self.first is None else self.first
            super().encode(self.first, buffer)


class NeedsMoreAlignment(Copy):
    class Plan(CopyPlan):
        alignment = 4

        def encode(self, data, buffer):
            super().encode(data if address_of(data) % 8 == 0 else data + 1, buffer)


class MisplacesRegions(Copy):
    class Plan(CopyPlan):
        def decode_region(self, payload, ranges):
            return super().decode_region(payload, tuple(range(len(each)) for each in ranges))


class LeaksArrays(Copy):
    def make_plan(self, job):
        HOARD.append(array_module(job.device).ones(2**17, np.uint8))
        return super().make_plan(job)


class LeaksAtTheDriver(Copy):
    def make_plan(self, job):
        array_module("gpu").cuda.runtime.malloc(2**21)
        return super().make_plan(job)


class CompressesOnTheNullStream(Copy):
    class Plan(CopyPlan):
        def encode(self, data, buffer):
            with self.xp.cuda.Stream.null as stream:
                super().encode(data, buffer)
                stream.synchronize()


class DecompressesOnTheNullStream(Copy):
    class Plan(CopyPlan):
        def decode(self, payload, out):
            with self.xp.cuda.Stream.null as stream:
                super().decode(payload, out)
                stream.synchronize()


class DeclaresTheNullStream(Copy):
    class Plan(CopyPlan):
        @property
        def stream(self):
            return self.xp.cuda.Stream.null

        def encode(self, data, buffer):
            with self.stream:
                super().encode(data, buffer)

        def decode(self, payload, out):
            with self.stream:
                super().decode(payload, out)


class DiffersByDevice(Copy):
    class Plan(CopyPlan):
        def encode(self, data, buffer):
            super().encode(data.ravel()[::-1].copy() if self.job.device == "gpu" else data, buffer)

        def decode(self, payload, out):
            values = payload.view(out.dtype)
            self.xp.copyto(out.reshape(-1), values[::-1] if self.job.device == "gpu" else values)


class Raw(HostCodec):
    kind = Kind.LOSSLESS
    dtypes = ("float32",)

    def encode(self, data, job):
        return data.tobytes()

    def decode(self, payload, job):
        return np.frombuffer(payload, job.dtype)


class CrashesHangsAndRaises(Raw):
    def encode(self, data, job):
        if data.size == 31:
            ctypes.string_at(0)
        if data.shape == (999, 999):
            time.sleep(1000)
        if data.shape == (4099, 1):
            raise IndexError("too narrow")
        return data.tobytes()


class OutgrowsItsMaximum(Raw):
    def max_payload_bytes(self, job):
        return job.nbytes - (job.size == 33)


class KeepsStateInAGlobal(Raw):
    """Every instance can decode every payload, for as long as the process lives."""

    def encode(self, data, job):
        if data.tobytes() not in SEEN:
            SEEN.append(data.tobytes())
        return b"%d" % SEEN.index(data.tobytes())

    def decode(self, payload, job):
        return np.frombuffer(SEEN[int(payload)], job.dtype)


class ForgetsToStoreAnOption(Raw):
    class Options(CodecOptions):
        reverse: bool = False

    def encode(self, data, job):
        return data.ravel()[:: -1 if self.options.reverse else 1].tobytes()

    def decode(self, payload, job):
        return super().decode(payload, job)[:: -1 if self.options.reverse else 1]


class RefusesEverything(Raw):
    def unsupported(self, shape, dtype):
        return "it takes nothing"


class Bounded(Raw):
    kind = Kind.ERROR_BOUNDED
    dtypes = ("float32", "float64")


class LosesNan(Bounded):
    def encode(self, data, job):
        return np.where(np.isnan(data), 0, data).tobytes()


class FlushesSubnormals(Bounded):
    def encode(self, data, job):
        return np.where(np.abs(data) < np.finfo("f4").tiny, 0, data).tobytes()


class TrustsItsRounding(Bounded):
    """The textbook quantiser, in the data's own precision."""

    @np.errstate(all="ignore")
    def encode(self, data, job):
        step = job.dtype.type(2 * job.abs_bound)
        return (np.rint(data / step).astype("i4").astype(job.dtype) * step).tobytes()


class BoastsOfItsBound(Bounded):
    def encode(self, data, job):
        return (data + 0.4 * job.abs_bound if job.size == 33 else data).tobytes()

    def make_plan(self, job):
        plan = super().make_plan(job)
        plan.effective_bound = job.abs_bound / 10
        return plan


class ExceedsItsRate(Raw):
    class Options(CodecOptions):
        rate: float = 8

    kind = Kind.FIXED_RATE


class FixedRateOfZeros(ExceedsItsRate):
    def encode(self, data, job):
        return b""

    def decode(self, payload, job):
        return np.zeros(job.size, job.dtype)


class OnlyCubesOfDoubles(Bounded):
    dtypes = ("float64",)
    dimensions = range(3, 4)

    def make_plan(self, job):
        if job.size < 32:
            raise CodecError("it needs at least 32 values")
        return super().make_plan(job)


class OnlyBytes(Raw):
    dtypes = ("uint8",)
    dimensions = range(1, 2)


class NeedsALibrary(Raw):
    class Options(CodecOptions):
        library: Path | None = None
        passes: Literal[1, 2] = 1
        stages: tuple[str, ...] = ()

    def unavailable(self, device):
        return super().unavailable(device) or (None if self.options.library else "give the option library")


class CrashesOnLoading(Raw):
    def __init__(self):
        os._exit(3)


class OnlyPointwise(HostCodec):
    """Sound: it drops the low bits of normal values."""

    kind = Kind.ERROR_BOUNDED
    bound_modes = ("pw_rel",)
    dtypes = ("float32",)
    dimensions = range(1, 2)

    def encode(self, data, job):
        dropped = max(0, 23 + int(np.floor(np.log2(job.pw_rel_bound))))
        bits, is_normal = data.view("u4"), np.isfinite(data) & (np.abs(data) >= 2.0**-126)
        return np.where(is_normal, bits >> dropped << dropped, bits).tobytes()

    def decode(self, payload, job):
        return np.frombuffer(payload, job.dtype)
