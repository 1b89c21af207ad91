"""The stream format in NumPy: the same bytes as the kernels write, decoded to the same bits.

Everything works on a batch of sheets at once, as arrays indexed by sheet, lane and slot.
"""

from compressors.native.cuszp.reference.tiles import ReferencePlan

__all__ = ["ReferencePlan"]
