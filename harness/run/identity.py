"""What makes two cases the same, so that one's record can stand for the other."""

from harness.data import Field
from harness.results.record import identity
from harness.run.in_worker import Prospect
from harness.sweep.cases import Case
from harness.sweep.schema import Sweep


def case_id(field: Field, fingerprint: str, case: Case, prospect: Prospect, sweep: Sweep) -> str:
    """Covers all that could change a figure, and the names under which it is reported."""
    setting = case.codec
    return identity(
        (field.dataset, field.name, field.origin, fingerprint),
        (setting.name, setting.label, setting.version, prospect.version, setting.options),
        (setting.device, prospect.device, prospect.device_name),
        (case.bound, sweep.timing.model_dump(), sorted(sweep.metrics)),
    )
