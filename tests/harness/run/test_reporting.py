"""What a run does for its report."""

import numpy as np
import pytest

import compressors
from harness.errors import UsageError
from harness.results.folder import read_records
from harness.results.slices import Slices
from harness.run.planning import choose_slices, plan_work
from harness.run.runner import Request
from tests.helpers import waves


@pytest.mark.full
def test_slices_follow_the_report_section_and_leave_the_records_alone(project):
    np.save(project.folder / "field.npy", data := waves((6, 24, 32)))
    more = "bounds: {abs: [0.1, 0.01]}\nreport: "
    project.write("cuszp", more=more + "{figures: [slices]}")
    project.run()
    records, (path,) = read_records(project.out), project.out.glob("slices/*")
    np.testing.assert_array_equal(Slices.read(path).original, data[3])
    assert (project.out / "figures/slices.pdf").exists()

    project.write(
        "cuszp", more=more + "{plane: {axis: 2, index: 5}, figures: {name: slices, bounds: {abs: 0.01}}}"
    )
    project.run()
    (path,) = project.out.glob("slices/*")
    decoded = compressors.decompress(compressors.compress(data, "cuszp", abs_bound=0.01))
    np.testing.assert_array_equal(Slices.read(path).decoded, decoded[:, :, 5])
    assert read_records(project.out) == records


def planned(tmp_path, text, **request):
    (tmp_path / "sweep.yaml").write_text(f"codecs: cuszp\nbounds: {{rel: 1e-3}}\n{text}")
    file = Request(str(tmp_path / "sweep.yaml"), **request).load()
    return file, plan_work(file)


def test_plane_outside_the_field_is_refused_before_the_run(tmp_path):
    sweep = planned(tmp_path, "datasets: {name: rtm, shape: 8x8x8}\nreport: {plane: {index: 8}}")
    with pytest.raises(UsageError, match=r"report\.plane: rtm step_\d+: index is 8, but .* ends at 7"):
        choose_slices(*sweep)


def test_generated_sets_stand_in_only_on_request_and_never_under_the_real_name(tmp_path):
    hurricane = "{name: hurricane, fields: P, fill_value: 1e35}"
    sets = f"datasets: [{hurricane}, {{name: NYX, label: Nyx, fields: temperature}}, miranda]"
    real, generated = (
        [(each.field.dataset, each.field.origin) for each in planned(tmp_path, sets, stand_ins=switch)[1]]
        for switch in (False, True)
    )
    assert real[:3] == [("hurricane", "real"), ("Nyx", "real"), ("miranda", "real")]
    assert generated == [("hurricane-like", "generated"), ("Nyx-like", "generated")]


def test_mirrored_generated_field_keeps_both_marks(tmp_path):
    _, work = planned(tmp_path, "datasets: {name: rtm, shape: 8x8x8, steps: 9, mirror: 8x8x16}")
    assert (work[0].field.origin, work[0].field.mirrored) == ("generated", True)


def test_data_set_can_have_its_own_codecs(tmp_path):
    _, work = planned(tmp_path, "datasets: [zeros, {name: random, codecs: nvcomp-lz4}]")
    assert [[case.codec.name for case in each.cases] for each in work] == [["cuszp"], ["nvcomp-lz4"]]
    with pytest.raises(UsageError, match=r"datasets\[0\] \(zeros\): codecs\[0\] \(nope\)"):
        planned(tmp_path, "datasets: {name: zeros, codecs: nope}")
