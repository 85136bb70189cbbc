"""Text columns, which are compared through the embedding column that was derived from each."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from tamis.compute import Floats
from tamis.errors import InputError
from tamis.features.columns.base import ClusterMembers, FitContext
from tamis.features.columns.vectors import DenseVectorEncoder
from tamis.io.buffers import to_arrow
from tamis.io.embedding_columns import get_embedding_name


class TextEncoder(DenseVectorEncoder):
    """One column of texts, or of other values that the model embeds."""

    state_type = "text_encoder"
    kinds = ("label", "other")
    roles: ClassVar = {"text": "embedded text"}

    @classmethod
    def accepts_type(cls, dtype: pa.DataType) -> bool:
        return False

    @classmethod
    def infer_role(cls, name: str, context: FitContext) -> None:
        """The role "text" is not inferred: a column has it if its embedding column exists."""

    @classmethod
    def fit(cls, names: list[str], context: FitContext) -> list[Self]:
        columns = {name: context.columns[get_embedding_name(name)] for name in names}
        return super().fit(names, context._replace(columns=columns))

    def align_columns(self, typed: pa.Table, fitted_names: list[str]) -> pa.Table:
        return typed

    def get_column(self, typed: pa.Table) -> pa.ChunkedArray:
        if (name := get_embedding_name(self.names[0])) not in typed.column_names:
            raise InputError(f"column {self.names[0]!r} of these rows has not been embedded")
        return super().get_column(pa.table([typed[name]], self.names))

    def decode_centers(self, centers: Floats, members: ClusterMembers) -> dict[str, pa.Array]:
        """Return the text of the member that is nearest to each center."""
        vectors = self.encode(members.typed)[0]
        distances = np.square(vectors - centers[members.labels]).sum(axis=1)
        order = np.lexsort((distances, members.labels))
        labels, starts = np.unique(members.labels[order], return_index=True)
        texts = members.typed[self.names[0]].take(to_arrow(order[starts])).combine_chunks()
        offsets = np.full(len(centers), len(labels))
        offsets[labels] = np.arange(len(labels))
        padded = pa.concat_arrays([texts, pa.nulls(1, texts.type)])
        return {self.names[0]: padded.take(to_arrow(offsets))}

    def describe_columns(self) -> Iterator[tuple[str, str]]:
        yield self.names[0], f"embedded in {self.width:,} dimensions"
