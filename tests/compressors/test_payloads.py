import numpy as np

from compressors import Codec, Kind, Plan
from compressors.arrays import move
from compressors.stream.payloads import encode


class PaddedPlan(Plan):
    leaves_gaps = True

    def encode(self, data, buffer):
        buffer[::2] = data

    def payload_size(self):
        return self.max_payload_bytes

    def decode(self, payload, out):
        out[...] = payload[::2]

    def new_buffer(self):
        return move(np.full(self.max_payload_bytes, 0xA5, np.uint8), self.job.device)


class Padded(Codec):
    kind = Kind.LOSSLESS
    devices = ("cpu", "gpu")

    def make_plan(self, job):
        return PaddedPlan(job, 2 * job.size)


def test_the_gaps_in_a_payload_hold_no_stale_memory(device):
    assert encode(Padded().prepare((3,), "u1", None, device), np.uint8([1, 2, 3])).tolist() == [
        1,
        0,
        2,
        0,
        3,
        0,
    ]
