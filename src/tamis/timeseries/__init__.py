"""Anomaly detection in time series: the default detector, and the published IDK methods."""

from tamis.timeseries.default import find_incidents
from tamis.timeseries.findings import Incident, SeriesScores
from tamis.timeseries.published import METHODS, find_by_kernel

__all__ = ["METHODS", "Incident", "SeriesScores", "find_by_kernel", "find_incidents"]
