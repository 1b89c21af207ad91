"""Tables and figures from records. Nothing here needs a GPU, a codec or the data.

Each line uses only those above it.

    marks, style, table       what every table and figure shares
    arranging, latex          a table's rows and columns, and how it fits a page
    cases, pooling, claims    records as one frame, its sums over fields, and gains between codecs
    pivots, claim_tables      tables of round trips: pooled results, and a paper's claims
    tables                    which of them a report has
    figures/, verdict
    workloads                 the tables and figures of workloads
    page, paper, writing      a report's files
"""
