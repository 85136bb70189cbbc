import numpy as np
import pytest

import tamis
from tamis import kernels
from tamis.kernels.angular import Angular
from tamis.kernels.isolation import UnfittedIsolationKernel, draw_cells
from tamis.kernels.loading import KERNEL_CLASSES
from tamis.serialization import StateError, StateReader

X = np.random.default_rng(0).uniform(0, 5, size=(40, 3))
CELLS = {
    partition: draw_cells(X, partition, 5, 7, np.random.default_rng(0))
    for partition in ("voronoi", "sphere", "box")
}
KERNELS = [
    *CELLS.values(),
    UnfittedIsolationKernel("box", 4, 3, seed=9),
    Angular(0.5),
    kernels.Chi2(),
    kernels.ExpChi2(),
    kernels.Exponential(2),
    kernels.Gaussian(),
    kernels.Laplace(3.5),
    kernels.Linear(),
    kernels.Polynomial(np.int64(3)),
    kernels.Histograms(kernels.Chi2(), 5),
    kernels.Histograms(kernels.Gaussian(), [-np.inf, 1, 2.5, np.inf]),
    kernels.Linear().normalized(),
    kernels.Linear() + kernels.Gaussian(1),
    kernels.Linear() * kernels.Gaussian(1),
    0 * kernels.Laplace(),
]


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.state_type)
def test_a_loaded_kernel_equals_the_saved_one(kernel):
    loaded = kernels.load_kernel(StateReader(kernel.to_state()))
    assert loaded == kernel
    np.testing.assert_array_equal(loaded(X), kernel(X))


def test_every_kernel_class_is_covered():
    assert {kernel.state_type for kernel in KERNELS} == set(KERNEL_CLASSES)


def test_user_defined_kernels_are_refused():
    class Subclass(kernels.Gaussian):
        pass

    for kernel in Subclass(), 2 * kernels.as_kernel(lambda A, B: A @ B.T):
        with pytest.raises(tamis.InputError, match="holds no code"):
            kernel.to_state()


@pytest.mark.parametrize(
    ("kernel", "field", "value"),
    [
        (kernels.Gaussian(), "bandwidth", 0.0),
        (kernels.Gaussian(), "type", "os.system"),
        (kernels.Gaussian(), "version", 2),
        (kernels.Histograms(kernels.Chi2(), 5), "bins", np.array([2.0, 1.0])),
        (CELLS["box"], "columns", np.full((7, 8), 3)),
        (CELLS["box"], "leaves", np.full((7, 8), 5)),
        (CELLS["sphere"], "centers", np.zeros((34, 3))),
    ],
)
def test_an_invalid_field_is_refused_by_name(kernel, field, value):
    with pytest.raises(StateError, match=rf"state\.{field} "):
        kernels.load_kernel(StateReader(kernel.to_state() | {field: value}))
