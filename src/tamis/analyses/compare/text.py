"""Embedding the text columns of a comparison. Only the sampled rows are embedded."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from tamis.analyses.compare.sides import replace_sample
from tamis.engine.state import PipelineState
from tamis.features.statistics import TableStatistics
from tamis.features.text.embedder import TextEmbedder
from tamis.io.embedding_columns import find_text_columns, get_embedding_name


def choose_embedder(configured: TextEmbedder, states: Sequence[PipelineState]) -> TextEmbedder:
    """Return an embedder with the model of any state that has one. All models must agree."""
    for state in states:
        if state.embedder and state.embedder.columns:
            configured.adopt_model(state.embedder)
    return configured


def embed_sides(
    aligned: Sequence[TableStatistics], originals: Sequence[TableStatistics], embedder: TextEmbedder
) -> list[TableStatistics]:
    """Return the `aligned` sides with embeddings in their samples, reusing those of `originals`."""
    samples = [side.get_sample().rows.typed for side in aligned]
    shared = [name for name in aligned[0].columns if name in aligned[1].columns]
    stored = [name for side in originals for name in find_text_columns(side.columns)]
    if embedder.requested or not (columns := [name for name in shared if name in stored]):
        larger = max(samples, key=len)
        config = replace(aligned[0].config, exclude_dates=True)
        config = replace(config, columns=tuple(n for n in config.columns if n in shared))
        embedder.select_columns(larger.select(shared), config, True)
    else:
        embedder.set_columns(columns)
    if not embedder.columns:
        return list(aligned)
    return [
        replace_sample(side, side, embedder.embed_table(_add_stored(sample, original, embedder)))
        for side, sample, original in zip(aligned, samples, originals, strict=True)
    ]


def _add_stored(sample: pa.Table, original: TableStatistics, embedder: TextEmbedder) -> pa.Table:
    for name in map(get_embedding_name, embedder.columns):
        if name in original.columns:
            sample = sample.append_column(name, original.get_sample().rows.typed[name])
    return sample
