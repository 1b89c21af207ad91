"""Prints the LZ4 and Snappy ratios of a `lossless-study` run beside those of Künas et al., as Markdown.

python benchmarks/published_lossless.py results/lossless-study
"""

import sys

from harness.cli.run import exit_status
from harness.errors import UsageError
from harness.report.cases import load_results
from harness.report.marks import marks_of
from harness.report.pooling import pooled, rows
from harness.report.table import Cell, Table, number

DATASETS = ("wavefield", "mixed", "random", "zeros")
# ICCSA 2026, with 64 KiB chunks: the result files of cristianokunas/compression-experiments at d4f99e5.
PUBLISHED = {"nvcomp-lz4": (1.04, 3.26, 1.00, 245), "nvcomp-snappy": (1.03, 2.96, 0.99, 21.3)}


def main(folder: str) -> int:
    cases = load_results(folder)
    body: list[list[str | Cell]] = []
    for codec, published in PUBLISHED.items():
        for dataset, theirs in zip(DATASETS, published, strict=True):
            own = cases[(cases["codec"] == codec) & (cases["dataset"] == dataset) & cases["measured"]]
            if own.empty:
                raise UsageError(f"{folder} has no {codec} on {dataset}; run lossless-study on a GPU")
            for pool in rows(pooled(own)):
                ours = number(pool["ratio"], marks_of(pool))
                body.append(
                    [pool["family"], pool["data"], ours, f"{theirs:.2f}" if theirs < 10 else f"{theirs}"]
                )
    note = "Ours is pooled over the sizes. Their wavefield is another simulation, and their GPUs are AMD's."
    print(Table("Ratios", ["Codec", "Data", "gpress", "Künas et al."], body, 2, [note]).to_markdown())
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(lambda: main(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
