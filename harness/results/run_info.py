"""What is stored of a run as a whole, in `runs/<run_id>.json`."""

import secrets
from datetime import UTC, datetime
from typing import Any

import pydantic

from harness.measure.provenance import Machine
from harness.results.record import RECORD_VERSION


class RunInfo(pydantic.BaseModel):
    record_version: int = RECORD_VERSION
    run_id: str = pydantic.Field(
        default_factory=lambda: f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"
    )
    sweep_name: str
    sweep: dict[str, Any]
    """With every default filled in."""
    fields: list[dict[str, Any]]
    """What its data set entries turned out to be."""
    machines: list[Machine] = []
    """One per worker that measured something."""

    @property
    def file_name(self) -> str:
        return f"runs/{self.run_id}.json"
