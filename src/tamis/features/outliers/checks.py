"""The checks of labels and cells that apply to a table."""

from collections.abc import Mapping

from tamis.features.outliers.cells import LabelCounts
from tamis.features.outliers.dependency_check import DependencyCheck
from tamis.features.outliers.findings import TableCheck
from tamis.features.outliers.formats import FormatCheck
from tamis.features.outliers.gaps import GapCheck
from tamis.features.outliers.vocabulary import VocabularyCheck
from tamis.features.statistics import TableStatistics


def fit_checks(statistics: TableStatistics, roles: Mapping[str, str]) -> list[TableCheck]:
    """Return the checks that have something to test, the one with the most specific reasons first.

    They cover all columns but those whose role is "ignored", which the user left out. Embedded
    text is checked for gaps only.
    """
    kinds = {
        name: column.kind
        for name, column in statistics.columns.items()
        if roles[name] != "ignored" and column.kind in ("label", "number", "date")
    }
    checks: list[TableCheck] = []
    if label_names := [
        name for name, kind in kinds.items() if kind == "label" and roles[name] != "text"
    ]:
        sample = statistics.get_sample().rows.typed
        columns = [LabelCounts.create(name, statistics, sample) for name in label_names]
        if (dependency_check := DependencyCheck(sample, kinds)).dependencies:
            checks.append(dependency_check)
        if (vocabulary_check := VocabularyCheck(columns)).vocabularies:
            checks.append(vocabulary_check)
        if (format_check := FormatCheck(columns)).formats:
            checks.append(format_check)
    if (gap_check := GapCheck(statistics, list(kinds))).value_counts:
        checks.append(gap_check)
    return checks
