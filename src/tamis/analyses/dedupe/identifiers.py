"""Which columns may identify rows. An error here removes distinct rows, so the rules are strict."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.features.series.names import ROW_NUMBER, matches_name
from tamis.io.values import get_quantities, is_number

_KEY_NAME = re.compile(
    r"(^| )(id|uid|uuid|guid|pk|rowid|identifier)$|^id |^key$|^tamis row$|^index level \d+$"
    r"|^(order|invoice|ticket|transaction|record|row) ?(key|no|nr|num|number)$"
)
_UNNAMED = "column_0"  # The name that the index of a pandas CSV file gets.
_UUID = r"(?i)^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"


def find_identifier_candidates(sample: pa.Table, names: list[str]) -> list[str]:
    """Return those of `names` that are identifiers if no two distinct rows share their value."""
    candidates = [name for name in names if _is_candidate(sample, name)]
    return candidates if len(candidates) < len(names) else []


def _is_candidate(sample: pa.Table, name: str) -> bool:
    column, has_key_name = sample[name], matches_name(_KEY_NAME, name)
    if pa.types.is_string(column.type):
        return has_key_name or bool(pc.all(pc.match_substring_regex(column, _UUID)).as_py())
    if not is_number(column.type):
        return has_key_name and not pa.types.is_temporal(column.type) and not column.type.num_fields
    values = get_quantities(sample, [name])[0]
    values = values[~np.isnan(values)]
    if not len(values) or (values % 1).any():
        return False
    is_unnamed = name == _UNNAMED and "column_1" not in sample.column_names
    is_counter = bool((np.diff(np.unique(values)) == 1).all())
    return has_key_name or is_unnamed or (matches_name(ROW_NUMBER, name) and is_counter)
