"""The causal form of the series detector: each step is scored against the steps before it."""

from tamis.timeseries.online.detector import Event, OnlineDetector

__all__ = ["Event", "OnlineDetector"]
