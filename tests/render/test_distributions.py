"""Inline SVG distributions."""

from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest

from tamis.render.distributions import (
    compute_bins,
    draw_bar_chart,
    draw_distribution,
    draw_histogram,
)


def get_texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iter("text")]


@pytest.mark.parametrize(
    "values",
    [[3.5], [7] * 9, [0, 1], [-1e308, 1e308], [1, 1 + 2e-16], [2.0**60, 2.0**60], range(1000)],
)
def test_bins_count_every_value_once(values):
    values = np.array(values, float)
    assert compute_bins([values]).count_values(values).sum() == len(values)
    assert get_texts(draw_histogram([values]))


def test_far_outliers_do_not_set_the_axis():
    svg = draw_histogram([[*range(100), -9999, 1e6, np.nan, np.inf]])
    assert get_texts(svg) == ["0", "99", "down to -9999", "up to 1000000"]
    assert len(svg) < 1500


def test_integer_bins_have_one_integer_width():
    values = np.arange(1000.0)
    assert len(set(compute_bins([values]).count_values(values)[1:-2])) == 1
    assert compute_bins([np.array([1.0, 2, 5])]).edges.tolist() == [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]


def test_two_samples_share_an_axis_and_have_a_legend():
    dates = [pa.array([0, day * 86_400], pa.timestamp("s")) for day in (9, 30)]
    texts = get_texts(draw_distribution(dates, ["<old>", "new"]))
    assert texts == ["1970-01-01", "1970-01-31", "<old>", "new"]


def test_labels_are_text_with_their_shares():
    svg = draw_distribution([pa.array(["<b>&", "<b>&", "a\x00", "b ", None])])
    assert get_texts(svg) == ["<b>&", "50%", "a\\x00", "25%", '"b "', "25%"]
    texts = get_texts(draw_bar_chart([{"a": 5}, {"b": 1}], totals=[10, 1], first_labels=["a"]))
    assert texts == ["a", "50%", "0%", "b", "0%", "100%", "other labels: 50% and 0%"]


def test_no_values_give_no_chart():
    assert draw_distribution([pa.nulls(3)]) == draw_histogram([[np.nan]]) == ""
