"""Creates any built-in kernel from its state."""

from tamis.kernels.angular import Angular
from tamis.kernels.base import Kernel, Normalized, Product, Scaled, Sum
from tamis.kernels.chi2 import Chi2, ExpChi2
from tamis.kernels.histogram import Histograms
from tamis.kernels.isolation.boxes import Boxes
from tamis.kernels.isolation.drawing import UnfittedIsolationKernel
from tamis.kernels.isolation.spheres import Spheres
from tamis.kernels.polynomial import Linear, Polynomial
from tamis.kernels.radial import Exponential, Gaussian, Laplace
from tamis.serialization import StateReader

_CLASSES: tuple[type[Kernel], ...] = (
    *(Angular, Chi2, ExpChi2, Exponential, Gaussian, Laplace, Linear, Polynomial),
    *(Histograms, Normalized, Product, Scaled, Sum),
    *(Boxes, Spheres, UnfittedIsolationKernel),
)
KERNEL_CLASSES = {kernel_class.state_type: kernel_class for kernel_class in _CLASSES}


def load_kernel(reader: StateReader) -> Kernel:
    """Create the kernel that `Kernel.to_state` described.

    Parameters
    ----------
    reader : StateReader
        The kernel's state.

    Returns
    -------
    Kernel
        A kernel that is equal to the saved one.
    """
    kernel_class = reader.select_type(KERNEL_CLASSES)
    reader.check_type(kernel_class.state_type)
    return kernel_class.from_state(reader, load_kernel)
