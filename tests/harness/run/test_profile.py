"""Kernels, counters and random access are added to a case's record, and never cost it anything."""

import pandas as pd
import pytest

from harness.results.folder import read_records

PROFILE = "bounds: {abs: 0.01}\nprofile: true\nrandom_access: [4, 8x16]"


@pytest.mark.full
def test_switching_them_on_repeats_no_timing(project):
    project.write("cuszp, moody")
    project.run()
    before = read_records(project.out)
    assert not (project.out / "profile").exists()
    project.write("cuszp, moody", more=PROFILE)
    assert "2 of them from earlier runs" in project.run()
    ours, moody = after = read_records(project.out)
    assert [each.model_copy(update={"counters": None, "regions": None}) for each in after] == before
    assert (ours.counters["outlier_share"], moody.counters) == (0, {})
    assert [(each.shape, each.decodes_all) for each in moody.regions] == [((4, 4), True), ((8, 16), True)]
    counters, regions = (pd.read_csv(project.out / f"profile/{name}.csv") for name in ("counters", "regions"))
    assert dict(zip(counters.counter, counters.value, strict=True)) == ours.counters
    assert list(regions.region_bytes) == [64, 512] * 2
    assert list(regions.seconds[:2]) == pytest.approx([each.time.seconds for each in ours.regions])

    project.take_calls()
    project.run()
    assert project.take_calls() == []
    project.write("cuszp", more=PROFILE.replace("4,", "4, 1000,"))
    project.run()
    *kept, added = read_records(project.out)[0].regions
    assert (kept, added.shape) == (ours.regions, (24, 32))


def test_faults_cost_only_their_own_part(project):
    project.write("{name: moody, fault: [miscount, count-and-crash, wrong-region]}", more=PROFILE)
    printed = project.run(status=1)
    miscounted, crashed, wrong = records = read_records(project.out)
    assert [(each.status, len(each.regions)) for each in records] == [("ok", 2)] * 3
    assert miscounted.counters == {"header_bytes": 2, "first": 0x78}
    assert "the counter 'word' is not a finite number" in printed
    assert crashed.counters is None
    assert "gets no counters: its process" in printed
    assert [each.is_fault(strict=False) for each in records] == [False, False, True]
    assert wrong.regions[0].wrong
    assert printed.count("gpress: Moody: a region differs") == 1


@pytest.mark.gpu
@pytest.mark.usefixtures("_gpu_to_itself")
def test_kernels_of_any_gpu_codec_are_recorded(project):
    project.use_gpu()
    project.write("cuszp, cuszi, nvcomp-lz4, wild", more=PROFILE)
    project.run()
    records = read_records(project.out)
    names = [{way: [kernel.name for kernel in own] for way, own in each.kernels.items()} for each in records]
    assert names[0] == {"compress": ["compress"], "decompress": ["decompress"]}
    assert names[1]["compress"][:2] == ["tune", "spline"]
    assert all(own["compress"] and own["decompress"] for own in names)
    assert not any(region.wrong or region.time_doubt for each in records for region in each.regions)
    assert set(pd.read_csv(project.out / "profile/kernels.csv").kernel) >= {"compress", "tune"}
