"""Does once, in the server that forks the tests' commands and workers, what each of them would repeat."""

import email
import gc
import importlib
from functools import cache

from harness.measure.machine import installed_packages
from harness.report.page import page_template

for name in (
    *("tests.command", "pytest", "ml_dtypes", "scipy.optimize"),
    *("harness.cli.main", "harness.cli.run", "harness.cli.check", "harness.cli.compare"),
):
    importlib.import_module(name)

page_template()
# Every run lists the installed packages anew, but need not parse the same metadata again.
email.message_from_string = cache(email.message_from_string)
installed_packages.__wrapped__()
gc.freeze()  # or each fork's first collection would copy the whole heap
