"""`to_state`, `from_state` and `limit_rows` of every sketch in the numeric packages."""

import copy

import numpy as np
import pytest

from tamis import Exemplar, LogDet
from tamis.clustering.algorithms import create_kmedian_sketch, load_kmedian_sketch
from tamis.kernels import Gaussian, Polynomial
from tamis.selection.default import create_summary_sketch, load_summary_sketch
from tamis.selection.sieve_sketch import SieveSketch
from tamis.serialization import StateError, StateReader
from tamis.sketches import Reservoir
from tests.registry import groups

X = groups(6000, spread=0.3)[0].astype(np.float32)
MIXED_OBJECTIVE = (0.5 * LogDet() + Exemplar(reservoir=100)).truncated(50)
SKETCHES = {
    "reservoir": (lambda: Reservoir(5), Reservoir.from_state),
    "representative": (lambda: create_summary_sketch(5), load_summary_sketch),
    "diverse": (lambda: create_summary_sketch(5, "diverse"), load_summary_sketch),
    "diverse-kernel": (
        lambda: create_summary_sketch(5, "diverse", kernel=Gaussian() + Polynomial(2)),
        load_summary_sketch,
    ),
    "covering": (lambda: create_summary_sketch(5, "diverse", skip_junk=True), load_summary_sketch),
    "kmedian": (lambda: create_kmedian_sketch(5), load_kmedian_sketch),
    "kmedian-auto": (lambda: create_kmedian_sketch(None), load_kmedian_sketch),
    "stream": (lambda: create_kmedian_sketch(5, algorithm="stream"), load_kmedian_sketch),
    "lsearch": (lambda: create_kmedian_sketch(5, algorithm="lsearch"), load_kmedian_sketch),
    "primal-dual": (lambda: create_kmedian_sketch(5, algorithm="primal-dual"), load_kmedian_sketch),
    "sieve": (lambda: SieveSketch(MIXED_OBJECTIVE, 5), SieveSketch.from_state),
}
pytestmark = pytest.mark.parametrize("name", SKETCHES)


def create_limited_sketch(name):
    sketch = SKETCHES[name][0]()
    sketch.limit_rows(300)
    return sketch


def load_sketch(name, state):
    return SKETCHES[name][1](StateReader(copy.deepcopy(state)))


def iterate_fields(state):
    for key, value in state.items():
        yield state, key
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, dict):
                yield from iterate_fields(child)


def test_save_load_continue_equals_an_unbroken_run(name):
    sketch = create_limited_sketch(name)
    for batch in np.split(X[:-1], [0, 10, 300, 1000, 3300, 4000, 5100]):
        sketch = load_sketch(name, sketch.update(batch).to_state())
    expected = create_limited_sketch(name).update(X[:-1])
    np.testing.assert_equal(sketch.to_state(), expected.to_state())


def test_states_hold_only_supported_types(name):
    for state, key in iterate_fields(create_limited_sketch(name).update(X).to_state()):
        assert type(state[key]) in (type(None), bool, int, float, str, list, dict, np.ndarray), key


def test_a_missing_field_or_a_wrong_shape_is_refused_by_name(name):
    root = create_limited_sketch(name).update(X[:4000]).to_state()
    for state, key in list(iterate_fields(root)):
        value = state.pop(key)
        if key != "k":  # An automatic k is not read.
            with pytest.raises(StateError, match=key):
                load_sketch(name, root)
        if isinstance(value, np.ndarray) and len(value):
            state[key] = np.concatenate([value, value], axis=-1)
            with pytest.raises(StateError):
                load_sketch(name, root)
        state[key] = value


def test_limit_rows_bounds_the_retained_rows_and_never_rises(name):
    sketch = SKETCHES[name][0]().update(X[:3000])
    sketch.limit_rows(300)
    sketch.limit_rows(10_000)
    sketch.update(X[3000:])
    assert sketch.n_rows == len(X)
    assert sketch.pending_row_count < max(300, 16 * sketch.k)
    assert len(sketch.get_positions()) <= 4 * max(300, 16 * sketch.k)


def test_a_merge_adopts_the_lower_limit(name):
    merged = SKETCHES[name][0]().update(X[:500]).merge(create_limited_sketch(name).update(X))
    assert load_sketch(name, merged.to_state()).max_row_count == 300
    assert merged.n_rows == 500 + len(X)
