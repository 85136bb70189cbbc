"""What is said about the clusters of any method: contrasts, centers, rules and profiles."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tamis.analyses.cluster.centers import decode_centers, round_centers
from tamis.analyses.cluster.labeling import ClusterLabeler
from tamis.analyses.cluster.methods import Clustering
from tamis.analyses.cluster.profiles import profile_column
from tamis.centers import draw_weighted_indices
from tamis.compute import Floats, Ints
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.state import PipelineState
from tamis.features.columns.base import ClusterMembers
from tamis.features.contrasts import describe_contrasts
from tamis.features.encoder import FittedEncoder
from tamis.features.text.words import find_distinctive_words
from tamis.io.arrays import expand_arrays, is_array_schema
from tamis.io.buffers import to_nullable_array, to_string_array
from tamis.io.column_names import find_columns
from tamis.io.values import is_label, is_quantity, is_vector
from tamis.options import ColumnNames
from tamis.rules.binning import MAX_COLUMNS, bin_rows, find_decisive_columns
from tamis.rules.induction import Rule, induce_rules

_CENTER_PREFIX = "tamis_centre_"
_CONTRAST_ROWS = 256  # of each cluster, for what sets it apart
_MAX_RULE_COUNT = 512  # The sample has 32 rows for each of this many clusters.
_SAMPLED_FIGURES = DiagnosticType(
    "sampled_descriptions", "Measured {subject} on a uniform sample of {count:noun=row}."
)
_RULES_LIMITED = DiagnosticType("rules_limited", "Only the {count:,} largest clusters have a rule.")
_DESCRIBED_COMPARED = DiagnosticType(
    "described_columns_compared",
    "The state compares {names:list}, so the clusters differ in that by construction.",
)


class Description(NamedTuple):
    """The clusters in words and figures. Each table has one row for each cluster.

    `columns` follow the source's columns in the result. `displayed_centers` and `profiles` are for
    display. Each of `decisive_columns` alone reproduces the clusters.
    """

    reasons: list[str]
    centers: pa.Table
    columns: dict[str, pa.Array]
    displayed_centers: pa.Table
    profiles: pa.Table
    decisive_columns: list[str]
    diagnostics: list[Diagnostic]


def describe_clusters(
    state: PipelineState, clustering: Clustering, labeler: ClusterLabeler, describe: ColumnNames
) -> Description:
    """Describe the clusters from the uniform sample, and summarize the `describe` columns."""
    encoder, k = labeler.encoder, len(clustering.weights)
    sample = state.features.statistics.get_sample().rows.typed
    described = list(dict.fromkeys(find_columns(describe, sample.column_names, "describe")))
    non_text_names = [name for name in encoder.compared_columns if encoder.roles[name] != "text"]
    scalars = _select_scalar_columns(sample.select(non_text_names))
    is_whole = len(sample) == state.n_rows
    needs_labels = k and (scalars.num_columns or described or is_whole)
    labels = labeler.compute_labels(sample) if needs_labels else np.full(len(sample), -1)

    centers = decode_centers(clustering, encoder, sample, labels, is_whole)
    rounded, displayed = round_centers(centers, scalars)
    rules, decisive = _find_rules(scalars, labels, k)
    profiles = {name: profile_column(name, sample, labels, k) for name in described}
    figures = np.array([rule[1:] if rule else (np.nan, np.nan) for rule in rules]).reshape(k, 2)
    columns = {
        "tamis_rule": to_string_array([rule.text if rule else None for rule in rules]),
        "tamis_precision": to_nullable_array(figures[:, 0]),
        "tamis_recall": to_nullable_array(figures[:, 1]),
    }
    for profile in profiles.values():
        columns |= profile.columns
    for name, column in zip(rounded.column_names, rounded.columns, strict=True):
        columns[_CENTER_PREFIX + name] = column

    diagnostics = []
    subjects = ["the rules"] * any(rules) + ["the described columns"] * bool(described)
    if subjects and not is_whole:
        diagnostics.append(_SAMPLED_FIGURES(subject=" and ".join(subjects), count=len(sample)))
    if any(rules) and k > _MAX_RULE_COUNT:
        diagnostics.append(_RULES_LIMITED(count=_MAX_RULE_COUNT))
    if compared := [name for name in described if name in encoder.compared_columns]:
        diagnostics.append(_DESCRIBED_COMPARED(names=compared))
    # If most columns reproduce the clusters, they agree, and none of them decides.
    is_minority = 2 * len(decisive) <= max(scalars.num_columns, len(encoder.compared_columns))
    if k and is_whole:
        reasons = _describe_members(sample, np.ones(len(sample)), labels, k, encoder)
    else:
        reasons = _describe_contrasts(clustering, encoder)
    return Description(
        reasons,
        centers,
        columns,
        displayed,
        pa.table({name: to_string_array(profile.texts) for name, profile in profiles.items()}),
        decisive if is_minority else [],
        diagnostics,
    )


def _select_scalar_columns(typed: pa.Table) -> pa.Table:
    """Return the columns that a rule can name. A wide array is an embedding, and has none."""
    if is_array_schema(typed.schema):
        dtype = typed.schema.field(0).type
        if is_vector(dtype) and dtype.list_size <= MAX_COLUMNS:
            return expand_arrays(typed)
    return typed.select([f.name for f in typed.schema if is_label(f.type) or is_quantity(f.type)])


def _find_rules(scalars: pa.Table, labels: Ints, k: int) -> tuple[list[Rule | None], list[str]]:
    """Return the rule of each of `k` clusters, and the columns that alone reproduce `labels`."""
    if not (k and scalars.num_columns):
        return [None] * k, []
    binned = bin_rows(scalars, labels, min(k, _MAX_RULE_COUNT))
    rules = induce_rules(binned, labels)
    return rules + [None] * (k - len(rules)), find_decisive_columns(binned)


def _describe_contrasts(clustering: Clustering, encoder: FittedEncoder) -> list[str]:
    """Return what sets each cluster apart, from a sample of its members."""
    k, rng = len(clustering.weights), np.random.default_rng(0)
    if not k:
        return []
    samples: list[Ints] = []
    sample_weights: list[Floats] = []
    for label in range(k):
        members = np.flatnonzero(clustering.member_labels == label)
        weights = clustering.member_weights[members]
        if len(members) > _CONTRAST_ROWS:
            members = members[draw_weighted_indices(weights, _CONTRAST_ROWS, rng)]
            weights = np.full(len(members), weights.sum() / len(members))
        samples.append(members)
        sample_weights.append(weights)
    sample = np.concatenate(samples)
    rows, labels = clustering.members.take(sample).typed, clustering.member_labels[sample]
    return _describe_members(rows, np.concatenate(sample_weights), labels, k, encoder)


def _describe_members(
    typed: pa.Table, weights: Floats, labels: Ints, k: int, encoder: FittedEncoder
) -> list[str]:
    """Return the distinctive words of each cluster's text columns, then its other contrasts."""
    text_names = [name for name in encoder.compared_columns if encoder.roles[name] == "text"]
    other_names = [name for name in encoder.compared_columns if name not in text_names]
    parts = []
    for name in (name for name in text_names if pa.types.is_string(typed[name].type)):
        members = ClusterMembers.create(typed.select([name]), weights, labels, k)
        prefix = f"{name}: " if encoder.compared_columns[1:] else ""
        word_lists = find_distinctive_words(name, members)
        parts.append([prefix + ", ".join(words) if words else "" for words in word_lists])
    parts.append(describe_contrasts(typed.select(other_names), weights, labels, k))
    return ["; ".join(filter(None, texts)) for texts in zip(*parts, strict=True)]
