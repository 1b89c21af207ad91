"""Tables and figures from records. Nothing here needs a GPU, a codec or the data.

Each line uses only those above it.

    marks, style, table    what every table and figure shares
    cases, pooling         records as one frame, and its sums over fields
    tables, figures/       those of round trips
    workloads              those of workloads
    writing                a report's files
"""
