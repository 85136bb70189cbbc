"""The variables of a table: its scalar columns, and the labels and flags that several encode."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from tamis.anomaly.sentinels import find_sentinels
from tamis.compute import Floats
from tamis.features.columns.base import ColumnEncoder, Mask
from tamis.features.columns.labels import LabelEncoder, LabelVocabulary
from tamis.features.columns.numeric import NumericEncoder
from tamis.features.columns.numeric_reader import NumericReader
from tamis.features.encoder import FittedEncoder
from tamis.features.redundancy import find_dummy_groups, find_missingness_patterns


@dataclass(frozen=True, eq=False)
class VariableReader:
    """Reads a matrix of variables by rows, with NaN for missing values.

    The variables are, in order: the standard score of each numeric column, the code of each label
    column, the code of each of `dummy_groups`, and a flag for each of `patterns`.

    Attributes
    ----------
    sentinels : dict of int to list of float
        The values that count as missing, by column index.
    flags : list of int
        The columns of 0 and 1, or of false and true. They are read as 0 and 1.
    dummy_groups, patterns : list of list of int
        Mutually exclusive flags, and columns that are missing in the same rows.
    """

    numeric: NumericEncoder | None
    vocabularies: list[LabelVocabulary]
    vector_encoders: list[ColumnEncoder]
    sentinels: dict[int, list[float]]
    flags: list[int]
    dummy_groups: list[list[int]]
    patterns: list[list[int]]

    @classmethod
    def fit(cls, encoder: FittedEncoder, sample: pa.Table) -> Self:
        """Find the sentinels, dummy groups and missingness patterns in the typed `sample`."""
        numeric, vocabularies, vector_encoders = None, [], []
        for each in encoder.column_encoders:
            if isinstance(each, NumericEncoder):
                numeric = each
            elif isinstance(each, LabelEncoder):
                vocabularies += each.vocabularies
            else:
                vector_encoders.append(each)
        sentinels, flags = {}, []
        columns = NumericReader(sample, numeric.names).read() if numeric else np.empty((0, 0))
        for index, column in enumerate(columns):
            ordered = np.sort(column[~np.isnan(column)])
            if np.array_equal(ordered, ordered > 0) and 0 < ordered.sum() < len(ordered):
                flags.append(index)
            elif values := [value for value in find_sentinels(ordered) if value]:
                sentinels[index] = values
        for index, vocabulary in enumerate(vocabularies, len(columns)):
            if vocabulary.labels == ["false", "true"]:
                flags.append(index)
        reader = cls(numeric, vocabularies, vector_encoders, sentinels, flags, [], [])
        variables = reader.read(sample)
        groups = find_dummy_groups(variables[flags] == 1)
        dummy_groups = [[flags[index] for index in group] for group in groups]
        patterns = find_missingness_patterns(np.isnan(variables))
        return replace(reader, dummy_groups=dummy_groups, patterns=patterns)

    @property
    def numeric_count(self) -> int:
        """The number of numeric columns."""
        return len(self.numeric.names) if self.numeric else 0

    @property
    def column_names(self) -> list[str]:
        """The name of each variable that is a column."""
        numeric_names = self.numeric.names if self.numeric else []
        return [*numeric_names, *(vocabulary.name for vocabulary in self.vocabularies)]

    @property
    def pattern_start(self) -> int:
        """The index of the variable of the first pattern."""
        return self.numeric_count + len(self.vocabularies) + len(self.dummy_groups)

    def get_source_names(self) -> list[list[str]]:
        """Return the names of the columns that each variable is read from."""
        names = self.column_names
        groups = [*([index] for index in range(len(names))), *self.dummy_groups, *self.patterns]
        return [[names[index] for index in group] for group in groups]

    def read(self, typed: pa.Table) -> Floats:
        """Return the variables of the `typed` rows."""
        out = np.empty((self.pattern_start + len(self.patterns), len(typed)), np.float32)
        if self.numeric:
            columns = NumericReader(typed, self.numeric.names).read()
            for index, values in self.sentinels.items():
                columns[index, np.isin(columns[index], values)] = np.nan
            scores = np.empty(columns.shape[::-1], np.float32)
            self.numeric.scales.transform(columns, scores, np.zeros(len(typed), bool))
            out[: len(columns)] = scores.T
            flags = [index for index in self.flags if index < len(columns)]
            out[flags] = columns[flags] > 0
            out[: len(columns)][np.isnan(columns)] = np.nan
        for index, vocabulary in enumerate(self.vocabularies, self.numeric_count):
            codes = vocabulary.compute_codes(typed[vocabulary.name])
            out[index] = np.where(codes < len(vocabulary.labels), codes, np.nan)
        for index, group in enumerate(self.dummy_groups, len(self.column_names)):
            is_set = out[group] == 1
            out[index] = np.where(is_set.any(axis=0), is_set.argmax(axis=0), len(group))
            out[index, np.isnan(out[group]).all(axis=0)] = np.nan
        for index, group in enumerate(self.patterns, self.pattern_start):
            out[index] = np.isnan(out[group]).mean(axis=0) > 0.5
        return out

    def read_vectors(self, typed: pa.Table) -> list[tuple[Floats, Mask]]:
        """Return the encoded rows of each vector column, and whether each is present."""
        return [encoder.encode(typed) for encoder in self.vector_encoders]
