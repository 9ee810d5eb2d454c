"""Reading and counting rows: the only code that opens a table."""
