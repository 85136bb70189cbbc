"""Removing the variable fields of log lines, so that their embeddings depend on the message.

Whether a text is a log line depends on that text alone, and so not on how rows are batched.
"""

import pyarrow as pa
import pyarrow.compute as pc

_LOG_FIELDS = (
    r"\d:\d\d:\d",  # A time of day.
    r"^\[ *\d+\.\d+\]",  # A kernel timestamp.
    r"\d\.\d+[.+~-]\w",  # An IPv4 address or a version.
    r"\d{6}|0x[0-9a-f]|\b[0-9a-f]{8}-[0-9a-f]{4}-",  # An id.
    r"(?:^|\s)\.*/\w",  # A path.
    r"[a-z]\d*:[a-z]+\d",  # A qualified name.
)
_FIELD_CHARACTER = r"[^\s\[\](){}<>=,;|\"'\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
# The group of each is kept, since it identifies the kind of message.
_SIGNIFICANT_FIELDS = (
    r"\b((?:GET|HEAD|POST|PUT|PATCH|DELETE) /[^\s\d?]*)\S*",  # A route, up to its parameters.
    r'(" [1-5]\d\d)\b',  # The status in an access log.
    rf"{_FIELD_CHARACTER}*\.(\w*(?:Exception|Error))\b",
)
_VARIABLE_FIELDS = (
    r"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +)?(?:\d+ )?"
    r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d",
    rf"{_FIELD_CHARACTER}*(?:[\d/\\]|\w[.:@]\w)",  # A number, an id, a path, a host or a file.
)


def mask_log_fields(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `texts` without the numbers, dates, ids, addresses and paths of its log lines."""
    if not pa.types.is_string(texts.type):
        return texts
    is_log_line = pc.match_substring_regex(texts, "|".join(_LOG_FIELDS))
    if not pc.any(is_log_line).as_py():
        return texts
    fields, replacement = [*_VARIABLE_FIELDS], ""
    # Extracting groups is several times slower, so it is done only if any would match.
    if pc.any(pc.match_substring_regex(texts, "|".join(_SIGNIFICANT_FIELDS))).as_py():
        fields, replacement = [*_SIGNIFICANT_FIELDS, *fields], r"\1\2\3"
    pattern = f"(?:{'|'.join(fields)}){_FIELD_CHARACTER}*"
    masked = pc.replace_substring_regex(texts, pattern, replacement)
    has_words = pc.match_substring_regex(masked, r"\pL")
    return pc.if_else(pc.and_(is_log_line, has_words), masked, texts)
