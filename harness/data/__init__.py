"""From the data set entries of a sweep to fields in memory."""

from harness.data.field import Field, Origin
from harness.data.resolve import resolve_fields
from harness.data.sdrbench_sets import obtain

__all__ = ["Field", "Origin", "obtain", "resolve_fields"]
