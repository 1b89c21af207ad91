"""The `gpress` command. One sub-package per stage of a run, and no stage imports a later one:

sweep (file to cases) -> data (fields) -> measure (one case) -> results (records) -> report (tables)
"""
