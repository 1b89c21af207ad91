from dataclasses import replace

from compressors.bounds import Bound
from harness.run.cases import round_trip_cases
from harness.run.in_worker import Availability
from harness.run.planning import plan_work
from harness.sweep.loading import load_sweep
from harness.sweep.schema import TimingSettings


def test_what_could_change_a_result_changes_the_measurement_and_a_name_only_the_case(project):
    project.write("cuszp")
    file = load_sweep(str(project.folder / "sweep.yaml"))
    (trip,) = round_trip_cases(plan_work(file)[0])
    found = Availability("1", "gpu", "A100")

    def ids(trip=trip, fingerprint="a", found=found, **sweep):
        description = trip.description(fingerprint, found, file.sweep.model_copy(update=sweep))
        return description["measurement_id"], description["case_id"]

    def with_codec(**changes):
        return replace(trip, case=replace(trip.case, codec=replace(trip.case.codec, **changes)))

    measurements = [
        ids(),
        ids(fingerprint="b"),
        ids(replace(trip, repeat=1)),
        ids(replace(trip, case=replace(trip.case, bound=Bound("rel", 0.01)))),
        ids(replace(trip, case=replace(trip.case, bound=Bound("abs", 0.02)))),
        ids(with_codec(options={"mode": "plain"})),
        ids(with_codec(version="mine")),
        ids(found=replace(found, version="2")),
        ids(found=replace(found, device_name="H100")),
        ids(found=replace(found, toolchain="another CuPy")),
        ids(timing=TimingSettings(min_samples=77)),
    ]
    assert [len(set(column)) for column in zip(*measurements, strict=True)] == [len(measurements)] * 2
    names = [
        ids(),
        ids(with_codec(label="Ours")),
        ids(replace(trip, field=replace(trip.field, dataset="other"))),
        ids(replace(trip, field=replace(trip.field, origin="unverified"))),
    ]
    assert [len(set(column)) for column in zip(*names, strict=True)] == [1, len(names)]
    assert ids(metrics=("ssim",)) == ids()
