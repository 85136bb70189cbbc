"""Near duplicates among vectors, by cosine similarity, in bounded memory."""

from tamis.duplicates.search import Matches, find_duplicates, find_matches
from tamis.duplicates.store import VectorStore

__all__ = ["Matches", "VectorStore", "find_duplicates", "find_matches"]
