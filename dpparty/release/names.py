"""The names of the files in a release folder."""

COUNTS = "release.csv"
LABELS = "labels.csv"
MANIFEST = "release.json"
SIGNATURES = "signatures.json"
SIGNED_FILES = (SIGNATURES, COUNTS, LABELS, MANIFEST)

REPORT = "report.html"
SAVED_ID = ".release-id"
"""Where a coordinator notes which release it is waiting for."""
