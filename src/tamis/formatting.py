"""Counts, lists and users' text, as they appear in messages."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

_JOINERS = "\u200c\u200d"  # Invisible, but part of the spelling of Persian and of emoji.
_MAX_NAME_LENGTH, _NAME_PART_LENGTH = 60, 20


def format_count(n: float, noun: str) -> str:
    """'1 row', '5,875 rows'."""
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def format_list(names: Sequence[str], most: int = 6) -> str:
    """'a, b, c', cut short with 'and 9 more'. Long names are abbreviated."""
    abbreviations = abbreviate_names(names)
    names = [abbreviations.get(name, name) for name in names]
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most:,} more"


def abbreviate_names(names: Iterable[str]) -> dict[str, str]:
    """Return a short form of each long name: its start, and where it differs from the others."""
    ordered, abbreviations = sorted({name for name in names if len(name) > _MAX_NAME_LENGTH}), {}
    shared_lengths = [0, *map(len, map(os.path.commonprefix, pairwise(ordered))), 0]
    for name, lengths in zip(ordered, pairwise(shared_lengths), strict=False):
        start = len(name) - _NAME_PART_LENGTH
        if max(lengths) >= _NAME_PART_LENGTH:
            start = min(start, max(_NAME_PART_LENGTH, max(lengths) - _NAME_PART_LENGTH // 2))
        part = truncate_text(name[start:], _NAME_PART_LENGTH)
        abbreviations[name] = f"{name[:_NAME_PART_LENGTH]}…{part}"
    return abbreviations


def escape_unprintable(text: str) -> str:
    """Spell out line breaks and control characters, so that a terminal does not act on them."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in _JOINERS or unicodedata.category(c) == "Zs" else ascii(c)[1:-1]
        for c in text
    )


def truncate_text(text: str, most: int = 40) -> str:
    """A cell's text, cut to a length that suits a sentence."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def format_plot_label(text: str, max_length: int = 18) -> str:
    """Return a user's text, made printable and cut to fit a figure."""
    return truncate_text(escape_unprintable(text), max_length)


def format_percent(share: float) -> str:
    """'42%', '0.3%', '0.0004%'."""
    if share == 0 or share >= 0.0095:
        return f"{share:.0%}"
    return f"{share:.{-math.floor(math.log10(share * 100))}%}"


def format_p_value(p_value: float) -> str:
    """'0.03', '1', '< 0.001'."""
    return "< 0.001" if p_value < 0.001 else f"{p_value:.2g}"


def format_numbers(*values: float) -> list[str]:
    """Values with about four digits, or as many more as tell different ones apart."""
    for digits in range(4, 18):
        texts = [f"{v:.0f}" if 10**digits <= abs(v) < 1e15 else f"{v:.{digits}g}" for v in values]
        if len(set(texts)) >= len(set(values)):
            break
    return texts


def get_natural_sort_key(name: str) -> list[tuple[str, int]]:
    """Order part-2 before part-10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]
