"""One `Source` class for each kind of input."""

from tamis.io.sources.base import Source
from tamis.io.sources.factory import open_source
from tamis.io.sources.followed import FollowedSource, can_follow
from tamis.io.sources.spooled import SpooledSource

__all__ = ["FollowedSource", "Source", "SpooledSource", "can_follow", "open_source"]
