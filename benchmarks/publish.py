"""Puts runs of the shipped sweeps into reports/, and makes the docs' tables again from the records there.

    python -m benchmarks.publish [results/SWEEP ...]

Of a run it keeps the records, and the pictures that the docs show. A picture of the page needs Chromium.
The picture across GPUs sets its run against reports/speed, so publish that first.
A table is made here if a line `<!-- records: NAME -->` comes before it.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.published_tables import REPORTS, TABLES
from harness.report.figures import load_results, speed_up
from harness.results.folder import RECORDS_FILE, SETTINGS_FILE

ROOT = REPORTS.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGE_PICTURE, ACROSS_GPUS = "report.png", "speed-up.png"
MARKED_TABLE = re.compile(r"(<!-- records: ([\w-]+) -->\n)(?:\|.*\n)*")


def with_current_tables(text: str) -> str:
    return MARKED_TABLE.sub(lambda found: found[1] + TABLES[found[2]](), text)


def pictures_shown(sweep: str) -> set[Path]:
    text = "".join(page.read_text() for page in PAGES)
    return set(map(Path, re.findall(rf"reports/{re.escape(sweep)}/(\S+\.png)\)", text)))


def records_in(folder: Path) -> set[Path]:
    patterns = f"**/{RECORDS_FILE}", "**/runs/*.json", SETTINGS_FILE
    return {path.relative_to(folder) for pattern in patterns for path in folder.glob(pattern)}


def publish(run: Path) -> None:
    """The earlier run goes only once all of the new one is at hand."""
    with tempfile.TemporaryDirectory() as staged:
        for name in {Path(RECORDS_FILE)} | records_in(run) | pictures_shown(run.name):
            (copy := staged / name).parent.mkdir(parents=True, exist_ok=True)
            if name.name == PAGE_PICTURE:
                flags = "--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1280,1130"
                page = (run / "report.html").resolve(strict=True).as_uri()
                subprocess.run(["chromium", *flags, f"--screenshot={copy}", page], check=True)
            elif name.name == ACROSS_GPUS:
                speed_up(load_results(REPORTS / "speed", run)).savefig(copy, dpi=200)
            else:
                shutil.copy(run / name, copy)
        shutil.rmtree(REPORTS / run.name, ignore_errors=True)
        shutil.copytree(staged, REPORTS / run.name)


def main(*runs: str) -> None:
    for run in runs:
        publish(Path(run))
    for page in PAGES:
        page.write_text(with_current_tables(page.read_text()))


if __name__ == "__main__":
    main(*sys.argv[1:])
