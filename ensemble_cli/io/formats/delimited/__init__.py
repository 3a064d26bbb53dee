"""Delimited text, such as CSV and TSV.

`dialect` detects the separator, `table_bounds` and `header` locate the table, `transpose` optionally
transposes it, and `parser` parses its data rows. `non_data` and `summary_rows` find the rows that
`row_validation` rejects, and `gct` reads the layout that GCT declares. `reader` combines these steps.
"""
