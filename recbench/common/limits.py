"""Sizes past which input is refused at once. docs/reference/study-file.md states them for users."""

MAX_FILE_BYTES = 100 * 2**30
MAX_RATINGS = 2_000_000_000  # row numbers are 32-bit
MAX_IDS = 100_000_000
MAX_RANK = 4096
MAX_K = 100_000
MAX_NEGATIVES = 10_000
MAX_SPLITS = 1000
MAX_TRIALS = 10_000
MAX_FITS = 100_000  # tuning fits included
MAX_WORKERS = 1024
MAX_SYNTH_SCALE = 1000
MAX_STUDY_BYTES = 10 * 2**20
