"""The choice of the columns to compare, and of how they are compared."""

import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.analyses.dedupe.config import DEFAULT_THRESHOLD, DedupeConfig
from tamis.analyses.dedupe.identifiers import find_identifier_candidates
from tamis.analyses.dedupe.inputs import BlockReader
from tamis.analyses.dedupe.vectors import normalize_rows
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.errors import FileError, InputError
from tamis.features.config import FeatureConfig, find_columns
from tamis.features.series.names import matches_name
from tamis.features.text.selection import infer_text_columns
from tamis.formatting import format_list
from tamis.io.schema import get_vector_width
from tamis.io.values import get_vectors, is_label, is_vector

Method = Literal["exact", "text", "vectors", "encoded"]

# In 7 dimensions, one pair of random directions in 900 has a cosine of 0.9; in 3, one in 20.
_MIN_EMBEDDING_WIDTH = 8
_MAX_MEASUREMENT_WIDTH = 63  # The smallest embedding models have 64 dimensions.
_MIN_PAIR_ROWS, _MAX_PAIR_ROWS = 30, 256
_MIN_SENTENCE_WORDS = 5  # On average. Names of people, places and products are shorter.
_MAX_INSPECTED_TEXTS = 1000
_LABEL_NAME = re.compile(r"^(label|class|category|target|intent|topic)( id)?$")

_TEXT_AS_VALUES = DiagnosticType(
    "text_not_embedded", "To find near duplicates in {names:list}, name it with --text."
)
_VECTORS_AS_VALUES = DiagnosticType(
    "vectors_as_values",
    "The vectors look like measurements, in which unrelated rows can have the same direction; "
    "--threshold compares them by cosine similarity all the same.",
)


@dataclass(frozen=True)
class Plan:
    """Two rows match if they are similar in `similar_columns`, and equal in `equal_columns`.

    `candidates` are those of `equal_columns` that are left out if they prove to be identifiers.
    """

    method: Method
    similar_columns: list[str]
    equal_columns: list[str]
    candidates: list[str] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)


def create_plan(config: DedupeConfig, source: BlockReader, reference: BlockReader | None) -> Plan:
    """Return how rows are compared, given the options and the first block of each source."""
    sample = source.sample.typed
    names = sample.column_names
    ignored = find_columns(config.ignore, names, "ignore")
    texts = list(dict.fromkeys(find_columns(config.text, names, "text")))
    requested = find_columns(config.columns, names, "columns")
    selected = [n for n in names if n in (requested or texts or names) and n not in ignored]
    if conflicts := [name for name in texts if name in ignored]:
        raise InputError(f"column {conflicts[0]!r} is named in both text and ignore")
    if not (selected or texts):
        raise InputError("no column is left to compare; check --columns and --ignore")
    candidates = [] if requested or texts else find_identifier_candidates(sample, selected)
    if config.exact:
        plan = Plan("exact", [], list(dict.fromkeys(texts + selected)), candidates)
    elif texts:
        plan = Plan("text", texts, [name for name in selected if name not in texts])
    else:
        plan = _infer_plan(config, sample, selected, candidates)
    if reference is None:
        return plan
    if plan.method == "text" and not requested:  # A text leaks under any label.
        plan = Plan("text", plan.similar_columns, [])
    compared = plan.similar_columns + plan.equal_columns
    if len(compared) == reference.sample.typed.num_columns == 1:  # Its name does not matter.
        reference.align_columns(sample.select(compared).schema)
    shared = reference.sample.typed.column_names
    if missing := [name for name in compared if name not in shared and name not in plan.candidates]:
        raise FileError(
            reference.name, f"it lacks the columns {format_list(missing)}; name them with --ignore"
        )
    equal, candidates = (
        [n for n in c if n in shared] for c in (plan.equal_columns, plan.candidates)
    )
    return Plan(plan.method, plan.similar_columns, equal, candidates, plan.diagnostics)


def _infer_plan(
    config: DedupeConfig, sample: pa.Table, selected: list[str], candidates: list[str]
) -> Plan:
    vectors = [name for name in selected if get_vector_width(sample[name].type)]
    measurements = [n for n in vectors if config.threshold is None and _is_measured(sample[n])]
    if vectors := [name for name in vectors if name not in measurements]:
        others = [name for name in selected if name not in vectors]
        return Plan("vectors", vectors, others if config.columns else [])
    contents = [name for name in selected if name not in candidates]
    texts = [name for name in contents if _is_text(sample, name, len(contents) == 1)]
    if texts and all(_is_label(sample, name) for name in contents if name not in texts):
        return Plan("text", texts, [name for name in selected if name not in texts], candidates)
    if config.threshold is not None:
        return Plan("encoded", contents, [])
    diagnostics = [_TEXT_AS_VALUES(names=texts)] * bool(texts)
    diagnostics += [_VECTORS_AS_VALUES()] * bool(measurements)
    return Plan("exact", [], selected, candidates, diagnostics)


def _is_text(sample: pa.Table, name: str, is_only_column: bool) -> bool:
    """Return whether the distinct values are free text; beside other columns, whole sentences."""
    if not pa.types.is_string(sample[name].type):
        return False
    values = sample[name].drop_null().unique()[:_MAX_INSPECTED_TEXTS]
    space_count = pc.sum(pc.count_substring(values, " "), min_count=0).as_py()
    if not is_only_column and space_count < (_MIN_SENTENCE_WORDS - 1) * len(values):
        return False
    return bool(infer_text_columns(pa.table([values], [name]), FeatureConfig(), is_complete=True))


def _is_label(sample: pa.Table, name: str) -> bool:
    column = sample[name]
    if column.null_count == len(column) or matches_name(_LABEL_NAME, name):
        return True
    return is_label(column.type) and 2 * pc.count_distinct(column).as_py() <= len(column)


def _is_measured(column: pa.ChunkedArray) -> bool:
    """Return whether a cosine of 0.9 between these vectors is no sign of a duplicate."""
    dtype = column.type
    if not is_vector(dtype) or dtype.list_size > _MAX_MEASUREMENT_WIDTH:
        return False
    X = get_vectors(column, dtype.list_size)[:: max(1, len(column) // _MAX_PAIR_ROWS)]
    X = X[np.isfinite(X).all(axis=1)]
    directions = normalize_rows(X)
    if dtype.list_size > 1 and np.allclose(X, directions, atol=0.01):  # The rows have unit length.
        return False
    if dtype.list_size < _MIN_EMBEDDING_WIDTH:
        return True
    similarities = (directions @ directions.T)[np.triu_indices(len(X), 1)]
    return len(X) >= _MIN_PAIR_ROWS and bool(np.median(similarities) >= DEFAULT_THRESHOLD)
