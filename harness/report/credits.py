"""The citations that the providers of the data ask for."""

import textwrap

from harness.report.table import escape_markdown
from harness.results.record import Record


def credits_in_markdown(records: list[Record]) -> str:
    """Each citation is a code block, which keeps BibTeX as it is. Empty if there are none."""
    datasets: dict[str, dict[str, None]] = {}
    for record in records:
        if record.citation:
            datasets.setdefault(record.citation.strip(), {})[record.dataset] = None
    entries = [
        f"Data set {escape_markdown(', '.join(names))}:\n\n{textwrap.indent(citation, '    ')}\n"
        for citation, names in datasets.items()
    ]
    return "\n".join(["## Credit for the data\n", *entries]) if entries else ""
