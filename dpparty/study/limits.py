"""The stated limits. Past one, a study or a request is refused before any work is done."""

MAX_COLUMNS = 500
MAX_VALUES = 20_000
"""Listed values in one column."""
MAX_GROUPS = 50_000
"""In one hierarchy."""
MAX_CODES = 50_000
"""Values and intervals in all columns together."""
MAX_SPLIT_POINTS = 1_000
"""In one column."""
MAX_CLASSES = 100
MAX_DEPTH = 32
"""Levels of a hierarchy."""
MAX_FIELD_LENGTH = 1_000
"""Characters in a name or a value."""
MAX_ROWS_A_PERSON = 1_000
MAX_FILE_BYTES = 16 << 20
"""Of a study or hierarchy file."""
MAX_COUNTS = 200_000
"""Cells × classes, the rows of `release.csv`. A split that would pass it is no candidate."""
MAX_HISTOGRAM = 40_000_000
"""Cells × classes × all columns' codes, which a grid round counts. Past it, the rounds end."""
MAX_SPECIALIZATIONS = 100
