"""Takes an array through a sweep's own steps, in this process."""

import numpy as np

from harness.measure.bench import Bench
from harness.run.planning import plan_work
from harness.sweep.loading import load_sweep


def measure(folder, data, codec, bounds="{abs: 0.01}"):
    """The measured fields of the one case, and its codec's setting."""
    np.save(folder / "field.npy", data)
    (folder / "sweep.yaml").write_text(
        f"datasets: [{{path: field.npy}}]\ncodecs: [{codec}]\nbounds: {bounds}\ntiming: {{min_samples: 1}}\n"
    )
    file = load_sweep(str(folder / "sweep.yaml"))
    [work] = plan_work(file)
    [case] = work.cases
    untimed = {"compress": None, "decompress": None}
    return untimed | Bench(data, "cpu").measure(case, file.sweep), case.codec
