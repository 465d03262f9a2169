"""Table input and output: read CSV, workbooks and Parquet, select columns, and write CSV.

`reading` detects the format and calls `delimited`, `workbook` or `parquet`, which return a `Table`
of unparsed columns. `selection`, `tosses` and `terms` parse the columns that a command needs.
"""
