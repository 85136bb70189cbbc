"""The column that `per` names, as labels for the detector, whatever its type and role."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.anomaly.component import DetectorInput
from tamis.features.columns.base import DetectorLayout
from tamis.io.buffers import to_float_array
from tamis.io.column_names import find_columns
from tamis.io.values import cast_to_text


class GroupColumn:
    """Gives a code to each value of one column in `sample`, with no limit on their number."""

    def __init__(self, name: str, sample: pa.Table) -> None:
        self._name = find_columns([name], sample.column_names, "per")[0]
        self._labels = pc.unique(cast_to_text(sample[self._name])).drop_null()
        self._index = 0

    def add_to_layout(self, layout: DetectorLayout) -> tuple[DetectorLayout, int]:
        """Return `layout` with this column among its labels, and the column's index there."""
        names = list(layout.label_names)
        index = self._index = names.index(self._name) if self._name in names else len(names)
        labels = list(layout.labels)
        names[index : index + 1] = [self._name]
        labels[index : index + 1] = [self._labels.to_pylist()]
        return layout._replace(label_names=names, labels=labels), index

    def add_to_input(self, rows: DetectorInput, typed: pa.Table) -> DetectorInput:
        """Return `rows` with the codes of this column at its index."""
        texts, label_count = cast_to_text(typed[self._name]), len(self._labels)
        codes = np.nan_to_num(to_float_array(pc.index_in(texts, self._labels)), nan=label_count + 1)
        codes[to_float_array(texts.is_null()) > 0] = label_count
        before, after = rows.codes[:, : self._index], rows.codes[:, self._index + 1 :]
        return rows._replace(codes=np.column_stack([before, codes.astype(np.int32), after]))
