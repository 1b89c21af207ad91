"""Warns of names in the `report:` section that nothing in the results has, which are usually mistyped."""

import logging

import pandas as pd

from compressors.errors import did_you_mean
from harness.sweep.report_settings import ReportSettings
from harness.sweep.values import matches

_log = logging.getLogger(__name__)


def warn_of_unknown_names(cases: pd.DataFrame, settings: ReportSettings) -> None:
    renamable = [
        name for column in ("label", "dataset", "device_name") for name in cases[column].dropna().unique()
    ]
    for name in settings.labels:
        if name not in renamable:
            _log.warning(
                "report.labels: no codec, data set or device is called %r. %s",
                name,
                did_you_mean(name, renamable),
            )
    columns = ("label", "codec", "family", "setting", "dataset", "data", "field")
    names = [name for column in columns for name in cases[column].unique()]
    filters = (
        each or []
        for entry in settings.figure_entries
        for each in (entry.codecs, entry.datasets, entry.fields)
    )
    for word in dict.fromkeys([*settings.order, *(word for words in filters for word in words)]):
        if not any(matches(name, [word]) for name in names):
            _log.warning("report: nothing in these results is called %r", word)
