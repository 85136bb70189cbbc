"""StreaKHC: hierarchical clustering of a stream under the Isolation Kernel."""

from tamis.clustering.streakhc.sketch import Hierarchy, StreaKHC

__all__ = ["Hierarchy", "StreaKHC"]
