"""The encoding of table rows as numeric vectors whose distances are meaningful."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tamis.anomaly.component import DetectorInput
from tamis.compute import Floats, Ints
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.errors import InputError
from tamis.features.columns import COLUMN_ENCODERS, COMPARED_ROLES
from tamis.features.columns.base import (
    EXCLUDED_ROLES,
    ClusterMembers,
    ColumnEncoder,
    DetectorLayout,
    Mask,
)
from tamis.features.columns.statistics import read_unique_strings
from tamis.features.roles import create_fit_context
from tamis.features.statistics import TableStatistics
from tamis.formatting import format_list
from tamis.serialization import State, StateReader, create_state

COMPARED_COLUMNS = DiagnosticType("compared_columns", "Compared {summary}.")
EXCLUDED_COLUMNS = DiagnosticType("excluded_columns", "Not compared: {summary}.")


def fit_encoder(statistics: TableStatistics) -> "FittedEncoder":
    """Fit an encoder to `statistics`, which must hold at least one row."""
    context = create_fit_context(statistics)
    encoders: list[ColumnEncoder] = []
    for encoder_type in COLUMN_ENCODERS:
        names = [
            name
            for name, role in context.roles.items()
            if role in encoder_type.roles and context.columns[name].kind in encoder_type.kinds
        ]
        if names:
            encoders += encoder_type.fit(names, context)
    return FittedEncoder(context.roles, list(context.requested_columns), encoders)


class FittedEncoder:
    """An immutable mapping from the rows of a table to finite numeric vectors.

    Attributes
    ----------
    roles : dict of str to str
        The role of each column, in table order.
    requested_columns : list of str
        The columns that the user named.
    column_encoders : list of ColumnEncoder
        The encoders, in the order of their features.
    """

    def __init__(
        self,
        roles: dict[str, str],
        requested_columns: list[str],
        column_encoders: Sequence[ColumnEncoder],
    ) -> None:
        self.roles, self.requested_columns = roles, requested_columns
        self.column_encoders = list(column_encoders)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def has_features(self) -> bool:
        """Whether any column is encoded."""
        return bool(self.column_encoders)

    @property
    def compared_columns(self) -> list[str]:
        """The columns that contribute to distances, in table order."""
        return self._get_columns_with_role(*COMPARED_ROLES)

    @cached_property
    def feature_names(self) -> list[str]:
        """The name of each encoded feature."""
        return [name for encoder in self.column_encoders for name in encoder.get_feature_names()]

    def iterate_feature_slices(self) -> Iterator[tuple[ColumnEncoder, slice]]:
        """Yield each column encoder with its slice of the encoded features."""
        start = 0
        for encoder in self.column_encoders:
            yield encoder, slice(start, start := start + len(encoder.get_feature_names()))

    def get_detector_layout(self) -> DetectorLayout:
        """Return the names of the columns that `read_detector_input` gives."""
        layouts = [encoder.get_detector_layout() for encoder in self.column_encoders]
        return DetectorLayout(*([*chain(*fields)] for fields in zip(*layouts, strict=True)))

    def read_detector_input(self, typed: pa.Table) -> DetectorInput:
        """Return the rows for the outlier detector, unscaled."""
        self.check_columns(typed)
        parts = [encoder.read_detector_input(typed) for encoder in self.column_encoders]
        return DetectorInput.join_columns(parts)

    def validate(self) -> None:
        """Raise `InputError` if a requested column cannot be compared, or if none can."""
        for name in self.requested_columns:
            if self.roles[name] in ("empty", "other"):
                raise InputError(f"column {name!r} has nothing to compare; leave it out")
        if not (
            self.compared_columns or any(e.allows_constant_table for e in self.column_encoders)
        ):
            remedy = "name one with --columns to compare it all the same"
            if self.requested_columns:
                remedy = "those that were named are constant or also ignored"
            elif "free text" in self.roles.values():
                remedy += ", or with --text to embed it"
            names = format_list(self.requested_columns or list(self.describe_columns()))
            raise InputError(
                f"no numeric, date or category column to compare among {names}; {remedy}"
            )

    def check_columns(self, typed: pa.Table) -> None:
        """Raise `InputError` if `typed` lacks an encoded column."""
        present = set(typed.column_names)
        names = (name for encoder in self.column_encoders for name in encoder.names)
        if missing := [name for name in names if name not in present]:
            raise InputError(
                f"these rows lack columns that were learnt from: {format_list(missing)}"
            )

    def align_columns(self, typed: pa.Table) -> pa.Table:
        """Return rows from another source with the fitted column names and layout."""
        present = set(typed.column_names)
        spellings = {name.lower(): name for name in self.roles if name not in present}
        if spellings:
            typed = typed.rename_columns([spellings.get(n.lower(), n) for n in typed.column_names])
        for encoder in self.column_encoders:
            typed = encoder.align_columns(typed, list(self.roles))
        return typed

    def encode(self, typed: pa.Table) -> tuple[Floats, Mask]:
        """Return the finite encoded rows, and whether each row has a value to compare."""
        self.check_columns(typed)
        if not self.column_encoders:
            return np.zeros((len(typed), 1), np.float32), np.zeros(len(typed), bool)
        results = [encoder.encode(typed) for encoder in self.column_encoders]
        if len(results) == 1:
            return results[0]
        values, masks = zip(*results, strict=True)
        return np.hstack(values), np.logical_or.reduce(masks)

    def is_close(self, other: "FittedEncoder", typed: pa.Table, tolerance: float) -> bool:
        """Return whether both encoders agree on `typed`, apart from a translation.

        `tolerance` bounds the standard deviation of the difference in each feature.
        """
        if (self.roles, self.feature_names) != (other.roles, other.feature_names):
            return False
        differences = self.encode(typed)[0] - other.encode(typed)[0]
        return bool(differences.std(axis=0, dtype=float).max() <= tolerance)

    def decode_centers(
        self, centers: Floats, members: pa.Table, weights: Floats, labels: Ints
    ) -> pa.Table:
        """Return encoded cluster `centers` in the units of the compared columns.

        Columns whose encoding has no inverse are aggregated from the typed `members`, which have
        `weights` and cluster `labels`. The label -1 is no cluster.
        """
        clusters = ClusterMembers.create(members, weights, labels, len(centers))
        columns: dict[str, pa.Array] = {}
        for encoder, features in self.iterate_feature_slices():
            columns.update(encoder.decode_centers(centers[:, features], clusters))
        return pa.table({name: columns[name] for name in self.compared_columns or columns})

    def describe_columns(self) -> dict[str, str]:
        """Return a short description of the treatment of each column."""
        descriptions = {
            name: role if role in COMPARED_ROLES else f"not compared: {role}"
            for name, role in self.roles.items()
            if role != "embedding"
        }
        for encoder in self.column_encoders:
            for name, detail in encoder.describe_columns():
                if self.roles[name] in COMPARED_ROLES:
                    descriptions[name] += f", {detail}"
        return descriptions

    def get_diagnostics(self, scaled: bool = True) -> list[Diagnostic]:
        """Report the treatment of the columns.

        With `scaled`, this describes `encode`. Without, it describes the outlier detector's input.
        """
        diagnostics = []
        if not any(encoder.replaces_role_summary for encoder in self.column_encoders):
            diagnostics += self._summarize_roles(COMPARED_COLUMNS, COMPARED_ROLES, "{} as {}")
            diagnostics += self._summarize_roles(EXCLUDED_COLUMNS, EXCLUDED_ROLES, "{} ({})")
        for encoder in self.column_encoders:
            diagnostics += encoder.get_diagnostics(scaled)
        return diagnostics

    def to_state(self) -> State:
        """Return the state."""
        return create_state(
            "fitted_encoder",
            1,
            column_names=list(self.roles),
            roles=list(self.roles.values()),
            requested_columns=list(self.requested_columns),
            column_encoders=[encoder.to_state() for encoder in self.column_encoders],
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
        reader.check_type("fitted_encoder")
        names = read_unique_strings(reader, "column_names")
        roles = dict(zip(names, reader.get_list("roles", str, len(names)), strict=True))
        is_known = {*roles.values()} <= {*COMPARED_ROLES, *EXCLUDED_ROLES}
        reader.require(is_known, "roles", "has an unknown role")
        requested = reader.get_list("requested_columns", str)
        reader.require({*requested} <= {*names}, "requested_columns", "has an unknown column")
        encoder_types = {encoder_type.state_type: encoder_type for encoder_type in COLUMN_ENCODERS}
        children = reader.get_children("column_encoders")
        encoders = [child.select_type(encoder_types).from_state(child) for child in children]
        unencoded = dict(roles)
        for encoder in encoders:
            for name in encoder.names:
                is_valid = unencoded.pop(name, None) in (*encoder.roles, "constant")
                reader.require(is_valid, "column_encoders", f"contradicts the role of {name!r}")
        is_complete = COMPARED_ROLES.keys().isdisjoint(unencoded.values())
        reader.require(is_complete, "column_encoders", "lacks a compared column")
        return cls(roles, requested, encoders)

    def _get_columns_with_role(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    def _summarize_roles(
        self, diagnostic_type: DiagnosticType, descriptions: dict[str, str], template: str
    ) -> list[Diagnostic]:
        columns = {role: self._get_columns_with_role(role) for role in descriptions}
        columns = {role: names for role, names in columns.items() if names and role != "embedding"}
        summary = "; ".join(
            template.format(format_list(names), descriptions[role])
            for role, names in columns.items()
        )
        return [diagnostic_type(summary=summary, columns_by_role=columns)] if columns else []
