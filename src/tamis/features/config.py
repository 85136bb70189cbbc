"""The user's selection of columns."""

from dataclasses import dataclass
from typing import Self

from tamis.io.column_names import find_columns, parse_names
from tamis.options import ColumnNames
from tamis.serialization import State, StateReader, create_state
from tamis.validation import check_choice

__all__ = ["SCALE_METHODS", "FeatureConfig", "find_columns", "parse_names"]

SCALE_METHODS = ("auto", "standard", "none")


@dataclass(frozen=True)
class FeatureConfig:
    """Which columns are compared, and how.

    Attributes
    ----------
    columns, ignore : tuple of str
        The columns to compare and to exclude. An entry may be a comma-separated list of names.
    scale : {"auto", "standard", "none"}
        The scaling of numeric columns.
    keys : tuple of str
        The columns that rows are grouped by. They are not compared.
    exclude_dates : bool
        Whether date columns are excluded, unless `columns` names them.
    described : tuple of str
        The columns that are summarized for each cluster. They are not compared.
    """

    columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    scale: str = "auto"
    keys: tuple[str, ...] = ()
    exclude_dates: bool = False
    described: tuple[str, ...] = ()

    @classmethod
    def parse(
        cls, columns: ColumnNames = None, ignore: ColumnNames = None, scale: str = "auto"
    ) -> Self:
        """Validate and normalize the arguments of a public function."""
        scale = check_choice("scale", scale, SCALE_METHODS)
        return cls(parse_names(columns), parse_names(ignore), scale)

    def to_state(self) -> State:
        """Return the state."""
        return create_state(
            "feature_config",
            2 if self.described else 1,
            columns=list(self.columns),
            ignore=list(self.ignore),
            scale=self.scale,
            keys=list(self.keys),
            exclude_dates=self.exclude_dates,
            **({"described": list(self.described)} if self.described else {}),
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
        version = reader.check_type("feature_config", 2)
        return cls(
            tuple(reader.get_list("columns", str)),
            tuple(reader.get_list("ignore", str)),
            reader.get_string("scale", SCALE_METHODS),
            tuple(reader.get_list("keys", str)),
            reader.get_bool("exclude_dates"),
            tuple(reader.get_list("described", str)) if version > 1 else (),
        )
