"""The multivariate tests of a table, and their findings in the user's terms."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tamis.compute import Floats, Ints
from tamis.drift.mean_maps import MIN_DENSITY_RATIO, compare_mean_maps
from tamis.drift.relations import RelationChange, find_changed_group, find_relation_change
from tamis.drift.significance import Evidence
from tamis.features.drift.changes import Change
from tamis.features.drift.findings import ColumnComparison, Feature, format_shares
from tamis.formatting import format_numbers

_MAX_RELATION_COUNT = 5  # Each one takes another regression.
_MAX_SIDE_ROWS = 8192  # A subgroup of 1% has 80 rows, and a shift of 0.1 has a z-score of 6.
_MIN_GROUP_ROWS = 10
_DESCRIBED_COLUMN_COUNT = 3


class PooledSample:
    """The features of `columns` for a bounded subsample of both sides, the reference first.

    Attributes
    ----------
    rows : ndarray of int
        The indices of the subsample in the pooled samples.
    split : int
        The number of reference rows among them.
    """

    def __init__(
        self,
        columns: Mapping[str, ColumnComparison],
        sizes: Sequence[int],
        rng: np.random.Generator,
    ) -> None:
        self.columns, self.rng, self._reference_count = columns, rng, sizes[0]
        first, second = (np.sort(rng.permutation(size)[:_MAX_SIDE_ROWS]) for size in sizes)
        self.rows, self.split = np.append(first, second + sizes[0]), len(first)

    def stack_features(self, names: Sequence[str]) -> tuple[list[Feature], Floats, Ints]:
        """Return the columns' features, their centered scores, and their indices in `names`."""
        features, matrix, owners = self._stack([self.columns[name].features for name in names])
        return features, matrix - matrix.mean(axis=1, keepdims=True), owners

    def find_relation_changes(
        self, names: Sequence[str], is_aligned: bool, weight: float
    ) -> list[Change]:
        """Return the changed relations, followed by the strongest one that has no drift.

        The changed column of each relation is removed before the next one is searched for.
        """
        names, changes = list(names), []
        for _ in range(_MAX_RELATION_COUNT):
            features, matrix, owners = self.stack_features(names)
            if len(set(owners.tolist())) < 2:
                break
            matrix /= np.maximum(matrix.std(axis=1, keepdims=True), 1e-6)
            groups, indicators, group_owners = self._stack([self.columns[n].groups for n in names])
            found = find_relation_change(
                matrix, owners, indicators, group_owners, self.split, is_aligned
            )
            evidence, is_group = found.evidence.adjust(weight), found.kind == "group"
            partner = (groups if is_group else features)[found.partner]
            partner_name = names[(group_owners if is_group else owners)[found.partner]]
            columns = names.pop(owners[found.target]), partner_name
            reason = (
                self._describe(found, features[found.target], partner) if evidence.has_drift else ""
            )
            changes.append(_create_change(columns, evidence, reason))
            if not evidence.has_drift:
                break
        return changes

    def compare_jointly(
        self, names: Sequence[str], is_aligned: bool, weight: float
    ) -> list[Change]:
        """Return the outcome of the kernel test, described by the most changed cell.

        With `is_aligned`, negligible changes of columns explain any small density ratio.
        """
        _, matrix, owners = self.stack_features(names)
        if len(matrix) < 2:
            return []
        evidence, is_member = compare_mean_maps(
            np.ascontiguousarray(matrix.T), self.split, self.rng
        )
        members = matrix[:, is_member]
        center = members.mean(axis=1, keepdims=True)
        row = self.rows[is_member][np.square(members - center).sum(axis=0).argmin()]
        order = owners[np.argsort(-np.abs(center[:, 0]), kind="stable")]
        columns = tuple(dict.fromkeys(names[i] for i in order))[:_DESCRIBED_COLUMN_COUNT]
        shares = is_member[: self.split].mean(), is_member[self.split :].mean()
        if is_aligned and max(shares) < MIN_DENSITY_RATIO * min(shares):
            evidence = evidence._replace(effect_size=0.0)
        reason = f"rows near {self.describe_row(row, columns)}: about {format_shares(*shares)}"
        return [_create_change(columns, evidence.adjust(weight), reason)]

    def describe_changed_group(self, name: str, group_names: Sequence[str]) -> str:
        """Return a suffix for a reason, if the level of a numeric column changed in one group."""
        features = self.columns[name].features
        groups, indicators, _ = self._stack([self.columns[each].groups for each in group_names])
        if not (groups and features) or features[0].values is None:
            return ""
        index = find_changed_group(
            features[0].scores[self.rows].astype(float), indicators, self.split
        )
        if index is None:
            return ""
        # The group was found by ranks. Its mean, which the reason gives, must show the change too.
        values, is_member = features[0].values, groups[index].scores != 0
        inside, outside = (self._split_values(values, mask) for mask in (is_member, ~is_member))
        if _measure_mean_change(inside) <= _measure_mean_change(outside):
            return ""
        return f"; mostly {self._describe_group(features[0], groups[index])}"

    def describe_row(self, row: int, names: Collection[str]) -> str:
        """Return the values of the pooled sample's `row` in the first few columns of `names`."""
        texts = [text for name in names if (text := self.columns[name].describe_row(row))]
        return ", ".join(texts[:_DESCRIBED_COLUMN_COUNT]) or "one vector"

    def _stack(self, lists: list[list[Feature]]) -> tuple[list[Feature], Floats, Ints]:
        features, rows, owners = [], [], []
        for owner, candidates in enumerate(lists):
            for feature in candidates:
                scores = feature.scores[self.rows]
                if scores.dtype != bool or _MIN_GROUP_ROWS <= scores.sum() < len(scores):
                    features.append(feature)
                    rows.append(scores)
                    owners.append(owner)
        return (
            features,
            np.array(rows, np.float32).reshape(-1, len(self.rows)),
            np.array(owners, int),
        )

    def _describe(self, found: RelationChange, target: Feature, partner: Feature) -> str:
        if found.kind == "level":
            # The residuals are centered, so the sign of one side's sum gives the direction.
            direction = "lower" if found.residuals[: self.split].sum() > 0 else "higher"
            return (
                f"{target.name}: about {found.evidence.effect_size:.2g} deviations "
                f"{direction} for the same {partner.name} and other columns"
            )
        if found.kind == "tail":
            parts = np.split(np.abs(found.residuals), [self.split])
            return (
                f"{target.name}: far {'above' if found.residuals.sum() > 0 else 'below'} its "
                f"prediction from {partner.name} and other columns "
                f"in about {format_shares(parts[0].mean(), parts[1].mean())}"
            )
        if found.kind == "spread":
            parts = np.split(np.abs(found.residuals), [self.split])
            return (
                f"{target.name}: error of prediction from {partner.name} and other columns "
                f"about {parts[0].mean():.2g} → {parts[1].mean():.2g} deviations"
            )
        if target.scores.dtype == bool and partner.scores.dtype != bool:
            target, partner = partner, target
        if partner.scores.dtype == bool and (text := self._describe_group(target, partner)):
            return text
        first, second = (
            _compute_correlation(target.scores[side], partner.scores[side])
            for side in (slice(self._reference_count), slice(self._reference_count, None))
        )
        text = f"about {first:z.2f} → {second:z.2f}"
        return f"rank correlation of {target.name} with {partner.name} {text}"

    def _describe_group(self, target: Feature, group: Feature) -> str:
        """Return the mean of `target` in `group` on each side, or "" if it has none."""
        values = target.scores if target.scores.dtype == bool else target.values
        if values is None:
            return ""
        parts = self._split_values(values, group.scores != 0)
        if not all(map(len, parts)):
            return ""
        if values.dtype == bool:
            shares = format_shares(parts[0].mean(), parts[1].mean())
            return f"where {group.name}, {target.name} in about {shares}"
        means = format_numbers(*map(_compute_mean, parts))
        return f"where {group.name}, mean {target.name} about {' → '.join(means)}"

    def _split_values(self, values: NDArray[Any], is_member: NDArray[np.bool_]) -> list[Floats]:
        """Return the members' values that are not missing, for each side."""
        rows = np.flatnonzero(is_member & ~np.isnan(values))
        return np.split(values[rows], [np.searchsorted(rows, self._reference_count)])


def _compute_mean(values: Floats) -> float:
    return float(np.sum(values / len(values)))  # The sum itself may overflow.


def _measure_mean_change(parts: list[Floats]) -> float:
    return abs(_compute_mean(parts[1]) - _compute_mean(parts[0])) if all(map(len, parts)) else 0.0


def _create_change(columns: tuple[str, ...], evidence: Evidence, reason: str) -> Change:
    return Change(
        columns, "relation", evidence.effect_size, evidence.p_value, evidence.has_drift, reason
    )


def _compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    scale = first.std(dtype=float) * second.std(dtype=float)
    return float(np.mean((first - first.mean()) * second) / scale) if scale else 0.0
