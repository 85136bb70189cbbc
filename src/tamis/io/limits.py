"""Size limits of the reader. Input beyond a limit is refused with a message that names it."""

from tamis.errors import InputError

MAX_COLUMNS = 20_000
MAX_VECTOR_WIDTH = 1 << 20
MAX_LINE_BYTES = 16 << 20
# Compressed data may expand to this size, or by MAX_COMPRESSION_RATIO if that is more.
UNCHECKED_DECOMPRESSED_BYTES = 1 << 30
MAX_COMPRESSION_RATIO = 500
# What cannot be streamed: a workbook's decompressed parts; Parquet, Feather or zip from a pipe.
MAX_BUFFERED_BYTES = 1 << 30
# A JSON object is parsed whole, which takes about fifteen times its size in memory.
MAX_DOCUMENT_BYTES = 64 << 20
MAX_SHEET_CELLS = 50_000_000

BATCH_BYTES = 4 << 20
BATCH_ROWS = 65_536
_WIDE_COLUMN_COUNT = 3000
# Rows are buffered up to this size while a column is empty or ambiguous.
LOOK_AHEAD_BYTES = 64 << 20
TYPE_SAMPLE_BYTES = 16 << 20  # Types are inferred from this much, if it is under 1,000 rows.
MAX_PENDING_BYTES = 192 << 20  # For the chunks that pool tasks parse ahead of the consumer.


def check_column_count(column_count: int) -> None:
    """Raise if `column_count` exceeds `MAX_COLUMNS`."""
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"{column_count:,} columns, and the limit is {MAX_COLUMNS:,}; save long vectors as .npy"
        )


def check_compression_ratio(decompressed_bytes: int, compressed_bytes: int) -> None:
    """Raise if data expands far more than any real table does."""
    if decompressed_bytes > max(
        UNCHECKED_DECOMPRESSED_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes
    ):
        raise InputError(
            f"it expands to over {MAX_COMPRESSION_RATIO} times its size; decompress it first"
        )


def get_batch_bytes(column_count: int) -> int:
    """Return the target size of a batch, which grows in a wide table to amortize column costs."""
    return (
        BATCH_BYTES * max(min(column_count, MAX_COLUMNS), _WIDE_COLUMN_COUNT) // _WIDE_COLUMN_COUNT
    )


def get_batch_row_count(row_bytes: float, column_count: int = 1) -> int:
    """Return the row count of a batch whose rows have `row_bytes` each."""
    return int(min(BATCH_ROWS, max(1, get_batch_bytes(column_count) // max(row_bytes, 1))))
