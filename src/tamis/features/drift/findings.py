"""What the tests of one column return."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tamis.compute import Floats
from tamis.drift.significance import Evidence, Mask

#: A column contributes up to this many features and groups to the tests of relations.
MAX_FEATURE_COUNT = 12


class Finding(NamedTuple):
    """One test of a column. `region` marks the pooled sample rows whose share it compares.

    A finding that `is_fallback` describes the column only if no other does.
    """

    kind: str
    evidence: Evidence
    describe: Callable[[], str]
    region: Mask | None = None
    is_fallback: bool = False

    @property
    def has_drift(self) -> bool:
        """Whether the finding matters. A significant new label does at any share."""
        is_new = self.kind == "new_labels" and self.evidence.is_significant
        return is_new or self.evidence.has_drift

    def adjust(self, weight: float) -> "Finding":
        """Return the finding with `Evidence.adjust` applied."""
        return self._replace(evidence=self.evidence.adjust(weight))


class Feature(NamedTuple):
    """A `name`, and `scores` for the pooled sample rows. `values` are in the column's units."""

    name: str
    scores: Floats | Mask
    values: Floats | None = None


class ColumnComparison(NamedTuple):
    """The `findings` of a column, most specific first and adjusted as one family.

    `features` describe its values to the multivariate tests, and `groups` are indicators of subsets
    of the rows. `describe_row` states the value of a pooled sample row.
    """

    findings: list[Finding]
    features: list[Feature]
    groups: list[Feature]
    describe_row: Callable[[int], str]


def format_shares(first: float, second: float) -> str:
    """'2.1% → 14%', with as many digits as tell the shares apart."""
    for digits in range(2, 10):
        texts = [
            np.format_float_positional(100 * share, digits, fractional=False, trim="-") + "%"
            for share in (first, second)
        ]
        is_rounded_up = any(
            t == "100%" and s < 1 for t, s in zip(texts, (first, second), strict=True)
        )
        if (texts[0] != texts[1] or first == second) and not is_rounded_up:
            break
    return " → ".join(texts)
