"""How large an input may be. docs/reference/limits.md has the same table."""

MAX_RECORD_BYTES = 32 * 2**20
MAX_WORD_CHARACTERS = 2**20
MAX_VOCABULARY_WORD_BYTES = 1000
MAX_COLUMNS = 250_000
MAX_BLANK_LINES = 2**20  # As many as a spreadsheet has rows.
MAX_JSON_VALUES = 4 * 2**20
MAX_HELD_BYTES = 256 * 2**20  # Of a layout that must be in memory whole.
MAX_UNPACKING = 1000  # How many times a larger part of a Parquet file may grow. Text grows about three.


def over_the_limit(limit: int = MAX_RECORD_BYTES) -> str:
    return f"it is longer than the limit of {limit >> 20} MiB"
