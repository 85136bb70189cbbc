"""Text columns whose few words may be placeholders, such as 'tbd', for values that come later."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from tamis.io.buffers import to_string_array
from tamis.io.inference.column_types import MIN_EVIDENCE_CELLS, infer_column_type, take_sample
from tamis.io.inference.literals import classify_cell
from tamis.io.values import MAX_PLACEHOLDER_LABELS, is_quantity

_MAX_WORDS = 3


@dataclass
class ProvisionalColumn:
    """The evidence for the type of one column, which is text so far."""

    words: set[str] = field(default_factory=set)
    word_count: int = 0
    value_texts: set[str] = field(default_factory=set)
    """The distinct labels that resemble numbers or dates."""

    @property
    def is_settled(self) -> bool:
        """Whether the column has too many labels to change its type."""
        label_count = len(self.words) + len(self.value_texts)
        return len(self.words) > _MAX_WORDS or label_count > MAX_PLACEHOLDER_LABELS

    @property
    def is_sparse(self) -> bool:
        """Whether the words are so few that later rows are likely to decide."""
        return self.word_count < MIN_EVIDENCE_CELLS

    def update(self, name: str, labels: pa.Array, date_format: str | None) -> pa.DataType:
        """Add the normalized `labels` of a batch, and return the type that the column now has."""
        texts, counts = pc.value_counts(take_sample(labels.drop_null())).flatten()
        for text, count in zip(texts.to_pylist(), counts.to_pylist(), strict=True):
            if text in self.words or classify_cell(text) not in ("number", "date"):
                self.words.add(text)
                self.word_count += count
            else:
                self.value_texts.add(text)
        value_count, label_count = len(self.value_texts), len(self.words) + len(self.value_texts)
        has_evidence = label_count > MAX_PLACEHOLDER_LABELS or (
            self.is_sparse and value_count > 2 * max(self.word_count, 1)
        )
        if has_evidence and len(self.words) <= _MAX_WORDS:
            values = to_string_array(sorted(self.value_texts))
            if is_quantity(dtype := infer_column_type(name, [values], True, date_format)):
                return dtype
        return pa.string()
