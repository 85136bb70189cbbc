"""The groups in a source."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tamis.analyses.base import ConfiguredAnalysis
from tamis.analyses.cluster.config import ClusterConfig
from tamis.analyses.cluster.description import describe_clusters
from tamis.analyses.cluster.labeling import ClusterLabeler
from tamis.analyses.cluster.methods import (
    METHODS,
    Clustering,
    cluster_automatically,
    cluster_sample,
    cluster_sketch,
)
from tamis.analyses.cluster.result import ClusterResult
from tamis.analyses.function import create_function
from tamis.analyses.result import (
    NO_USABLE_ROWS,
    diagnose_excluded_rows,
    diagnose_shortfall,
    get_common_fields,
)
from tamis.clustering.automatic import parse_count_range
from tamis.clustering.kmedian import KMedianSketch
from tamis.engine.aggregators.base import Aggregator
from tamis.engine.aggregators.sketch import RowRetainingSketch
from tamis.engine.analysis import RunContext
from tamis.engine.scan import Scan
from tamis.engine.settings import Settings
from tamis.engine.state import PipelineState
from tamis.errors import FileError, InputError
from tamis.features.columns.numeric import IMPUTED_VALUES
from tamis.features.config import FeatureConfig, parse_names
from tamis.io.buffers import to_string_array
from tamis.io.output_rows import build_output_rows
from tamis.validation import check_choice


class ClusterModel(NamedTuple):
    """The clusters of a state, and what assigns rows to them."""

    state: PipelineState
    clustering: Clustering
    labeler: ClusterLabeler


class ClusterAnalysis(ConfiguredAnalysis[ClusterConfig, ClusterModel, ClusterResult]):
    """One pass into a sketch or a sample, and a second if every row is to be labeled."""

    command = "cluster"
    sink_option = "labels"
    optional_settings, query_settings = ("k",), ("k", "method")

    def create_state(self, context: RunContext) -> PipelineState:
        config = self.config
        k = self._get_fixed_count()
        if k is None and config.k is not None:
            parse_count_range(config.k, "k")
            if not self._may_choose_shape:
                raise InputError("a range for k needs the method auto, without metric or medoids")
        sketch = KMedianSketch(k, config.metric, config.medoids, self.seed)
        accepted = METHODS[check_choice("method", config.method, METHODS)]
        for name in sorted({name for names in METHODS.values() for name in names} - {*accepted}):
            if getattr(config, name) != getattr(ClusterConfig, name):
                raise InputError(f"the method {config.method} takes no {name}; leave it out")
        aggregators: dict[str, Aggregator] = {}
        # The default method keeps the k-median sketch too, so that its state can answer any k.
        method = "kmedian" if config.method == "auto" else config.method
        if method == "kmedian":
            aggregators["clusters"] = RowRetainingSketch("kmedian", sketch)
        settings = {"method": method, "k": None if k is None else sketch.k, "metric": config.metric}
        settings["is_round"] = config.method == "kmedian" or config.medoids or None
        return self.create_pipeline(settings, aggregators)

    def get_feature_config(self) -> FeatureConfig:
        return replace(super().get_feature_config(), described=parse_names(self.config.describe))

    def create_pipeline(self, settings: Settings, *args: Any, **options: Any) -> PipelineState:
        described = list(parse_names(self.config.describe)) or None
        return super().create_pipeline({**settings, "describe": described}, *args, **options)

    def get_required_settings(self, initial: PipelineState, context: RunContext) -> Settings:
        """A state supplies `describe` if it is omitted, and can summarize any column when read."""
        required = super().get_required_settings(initial, context)
        if not context.has_source or self.config.describe is None:
            required.pop("describe", None)
        required.pop("is_round", None)
        if self._get_fixed_count() is None:
            required.pop("k", None)
        return required

    def needs_scan(self, context: RunContext) -> bool:
        return self.config.labels is not None

    def fit_model(self, state: PipelineState, context: RunContext) -> ClusterModel:
        config, encoder = self.config, state.features.get_encoder()
        if not encoder.encode(state.features.statistics.get_sample().rows.typed)[1].any():
            raise FileError(context.source_name, NO_USABLE_ROWS)
        method, k, settings = config.method, self._get_fixed_count(), state.settings
        if method in ("auto", "kmedian"):
            method = check_choice("method", settings.get("method", "kmedian"), METHODS)
        is_fixed = k or settings.get("k") or settings.get("is_round")
        is_free = method == "kmedian" and not is_fixed and settings.get("metric") == "euclidean"
        if k is None and config.k is not None:
            clustering = cluster_automatically(state, parse_count_range(config.k, "k"))
        elif self._may_choose_shape and is_free and "clusters" in state.aggregators:
            clustering = cluster_automatically(state, None)
        elif method == "kmedian":
            finalized = context.get_aggregator(state, "clusters").finalize(state.features)
            clustering = cluster_sketch(finalized, k, config.medoids)
        else:
            clustering = cluster_sample(
                state, method, k or settings.get("k"), config.psi, config.tau
            )
        labeler = ClusterLabeler(
            encoder, clustering.assign, len(clustering.weights), clustering.space
        )
        return ClusterModel(state, clustering, labeler)

    def plan_scan(self, model: ClusterModel) -> Scan:
        return Scan(model.labeler, self.sink)

    def build_result(
        self, model: ClusterModel, scanned: ClusterLabeler | None, context: RunContext
    ) -> ClusterResult:
        state, clustering, labeler = model
        k, typical = len(clustering.weights), clustering.typical_rows
        describe = self.config.describe or state.features.statistics.config.described
        description = describe_clusters(state, clustering, labeler, describe)
        has_exact_counts = scanned is not None and not context.is_persistent
        weights = scanned.counts if scanned and has_exact_counts else clustering.weights
        leading = {
            "tamis_cluster": np.arange(k),
            "tamis_share": weights / clustering.usable_row_count,
            "tamis_reason": to_string_array(description.reasons),
            "tamis_row": typical.indices,
        }
        diagnostics = [
            *diagnose_excluded_rows(state.n_rows - clustering.usable_row_count),
            *clustering.diagnostics,
            *diagnose_shortfall(k, self._get_fixed_count() or k, "cluster"),
            *description.diagnostics,
        ]
        common = get_common_fields(state, context, diagnostics)
        if clustering.is_clear and clustering.space and not clustering.space.is_plain:
            # The space fills missing values from similar rows, and not as the encoder says.
            common["diagnostics"] = [d for d in common["diagnostics"] if d.type != IMPUTED_VALUES]
        return ClusterResult(
            build_output_rows(typical.rows, leading, trailing=description.columns),
            **common,
            source_rows=typical.rows.typed,
            centres=description.centers,
            description=description,
            indices=typical.indices,
            weights=weights,
            cost=clustering.cost,
            separation=clustering.separation,
            is_clear=clustering.is_clear,
            labeler=labeler,
        )

    @property
    def _may_choose_shape(self) -> bool:
        config = self.config
        return config.method == "auto" and config.metric == "euclidean" and not config.medoids

    def _get_fixed_count(self) -> Any:
        """Return `k` unless it is a range. From the command line, a number comes as text."""
        k = self.config.k
        if isinstance(k, str) and re.fullmatch(r"-?\d+", k):
            return int(k)
        return None if isinstance(k, str | tuple | list) else k


cluster = create_function(ClusterConfig, ClusterAnalysis, ClusterResult)
