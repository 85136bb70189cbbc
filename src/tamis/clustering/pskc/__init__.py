"""psKC (Ting, Wells and Zhu 2023): clusters of any shape, and noise, under the Isolation Kernel.

US patent 11,709,917 bears the method's name, and its scope has not been assessed. All of the
method is in this package, which no default uses.
"""

from tamis.clustering.pskc.model import SAMPLE_ROWS, Clusters, find_clusters

__all__ = ["SAMPLE_ROWS", "Clusters", "find_clusters"]
