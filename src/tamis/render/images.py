"""Rows that are images."""

import re
from base64 import b64encode
from io import BytesIO
from itertools import groupby

import numpy as np
import pyarrow as pa

from tamis.compute import Floats
from tamis.errors import InputError
from tamis.io.values import get_quantities, get_vectors, is_number, is_vector

_MAX_SIDE_PIXELS = 48


def parse_image_size(text: str) -> tuple[int, int]:
    """The width and height in '8x8'."""
    if not (found := re.fullmatch(r"\s*([1-9]\d*)\s*[xX\u00d7]\s*([1-9]\d*)\s*", text)):
        raise InputError(f"image must be a width and a height, as in 8x8, not {text!r}")
    return int(found[1]), int(found[2])


class ImageRenderer:
    """Finds the pixels, gray or RGB, among the columns of a `sample`, and draws rows."""

    def __init__(self, sample: pa.Table, size: tuple[int, int]) -> None:
        self.width, self.height = size
        self.columns = _find_pixel_columns(sample.schema, self.width * self.height)
        pixels = self._get_pixels(sample)
        self.low, self.high = float(np.nanmin(pixels)), float(np.nanmax(pixels))

    def render_rows(self, rows: pa.Table) -> list[str]:
        """Each row as the data URL of an inline PNG."""
        from matplotlib.image import imsave

        step, found = -(-max(self.width, self.height) // _MAX_SIDE_PIXELS), []
        levels = np.nan_to_num((self._get_pixels(rows) - self.low) / (self.high - self.low or 1))
        for row in levels.clip(0, 1):
            image, sink = row.reshape(self.height, self.width, -1)[::step, ::step], BytesIO()
            image = image if image.shape[2] == 3 else 1 - image.repeat(3, axis=2)
            imsave(sink, image, format="png", metadata={"Software": ""})
            found.append(f"data:image/png;base64,{b64encode(sink.getvalue()).decode()}")
        return found

    def _get_pixels(self, rows: pa.Table) -> Floats:
        if is_vector(dtype := rows[self.columns[0]].type):
            return get_vectors(rows[self.columns[0]], dtype.list_size)
        return get_quantities(rows, self.columns).T


def _find_pixel_columns(schema: pa.Schema, pixel_count: int) -> list[str]:
    """A vector column, a run of columns named alike, or the numbers but for a label at one end."""
    sizes = pixel_count, 3 * pixel_count
    numeric = [each.name for each in schema if is_number(each.type)]
    runs = [list(run) for _, run in groupby(numeric, lambda name: re.sub(r"\d+", "", name))]
    for each in schema:
        if is_vector(each.type) and each.type.list_size in sizes:
            return [each.name]
    for run in numeric, *runs, numeric[:-1]:
        if len(run) in sizes:
            return run
    raise InputError(
        f"an image of that size has {pixel_count:,} pixels, but there are {len(numeric):,} numeric "
        "columns; check --image"
    )
