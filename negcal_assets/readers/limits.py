"""Limits on the size of inputs. docs/inputs.md lists the same values."""

MAX_ROWS = 5_000_000  # windows per dataset
MAX_SEQUENCE_LENGTH = 100_000
MAX_BASES = 1_000_000_000  # per dataset
MAX_FOLDS = 30
MAX_LINES = 50_000_000
MAX_LINE_BYTES = 1_000_000
MAX_FILE_BYTES = 4_000_000_000  # after decompression
