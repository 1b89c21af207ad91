from dataclasses import replace

from compressors.bounds import Bound
from harness.run.identity import case_id
from harness.run.in_worker import Prospect
from harness.run.planning import plan_work
from harness.sweep.loading import load_sweep


def test_everything_that_could_change_a_row_changes_its_identity(project):
    project.write("cuszp")
    file = load_sweep(str(project.folder / "sweep.yaml"))
    (work,) = plan_work(file)
    case, prospect = work.cases[0], Prospect("1", "gpu", "A100")
    base = {"field": work.field, "fingerprint": "a", "case": case, "prospect": prospect, "sweep": file.sweep}
    changes = [
        {},
        {"fingerprint": "b"},
        {"field": replace(work.field, origin="unverified")},
        {"case": replace(case, bound=Bound("rel", 0.01))},
        {"case": replace(case, bound=Bound("abs", 0.02))},
        {"case": replace(case, codec=replace(case.codec, options={"mode": "plain"}))},
        {"case": replace(case, codec=replace(case.codec, version="mine"))},
        {"prospect": replace(prospect, version="2")},
        {"prospect": replace(prospect, device_name="H100")},
        {"sweep": file.sweep.model_copy(update={"metrics": ("ssim",)})},
    ]
    assert len({case_id(**base | change) for change in changes}) == len(changes)
