"""The column types. To add one, subclass `ColumnEncoder` and list it in `COLUMN_ENCODERS`."""

import pyarrow as pa

from tamis.features.columns.base import ColumnEncoder
from tamis.features.columns.labels import LabelEncoder
from tamis.features.columns.numeric import NumericEncoder
from tamis.features.columns.sparse import SparseVectorEncoder
from tamis.features.columns.text import TextEncoder
from tamis.features.columns.vectors import DenseVectorEncoder

#: In the order of fitting. Vectors are weighted against the columns that were fitted before them.
COLUMN_ENCODERS: tuple[type[ColumnEncoder], ...] = (
    NumericEncoder,
    LabelEncoder,
    DenseVectorEncoder,
    SparseVectorEncoder,
    TextEncoder,
)
#: The roles of compared columns, each with its plural.
COMPARED_ROLES = {role: plural for cls in COLUMN_ENCODERS for role, plural in cls.roles.items()}
#: The values of `ColumnStatistics.kind`, each with whether it has a minimum and a maximum.
COLUMN_KINDS = {"empty": False, "other": False} | {
    kind: cls.has_range for cls in COLUMN_ENCODERS for kind in cls.kinds
}


def group_columns_by_type(schema: pa.Schema) -> dict[type[ColumnEncoder], list[str]]:
    """Assign each column to the first encoder class that accepts its type, if there is one."""
    groups: dict[type[ColumnEncoder], list[str]] = {}
    for name, dtype in zip(schema.names, schema.types, strict=True):
        for encoder_type in COLUMN_ENCODERS:
            if encoder_type.accepts_type(dtype):
                groups.setdefault(encoder_type, []).append(name)
                break
    return groups
