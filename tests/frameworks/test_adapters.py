"""What checking and timing both ask of an adapter. Paddle's is tested in a process of its own, with its backend."""

import numpy as np
import pytest

from workbench.core import dtypes
from workbench.frameworks.libraries import as_numpy, kind_of, library_class


def on_the_cpu(name):
    pytest.importorskip(name)
    return library_class(name)(device="cpu")


@pytest.mark.parametrize("name", ["numpy", "torch", "jax"])
@pytest.mark.parametrize("dtype", [dtypes.BFLOAT16, dtypes.COMPLEX128], ids=str)
def test_an_array_comes_back_as_it_went(name, dtype):
    library, x = on_the_cpu(name), np.arange(6).reshape(2, 3).astype(dtype).T
    with library.full_precision():
        for converted in (library.array(x), library.transfer(x)):
            assert kind_of(converted) == name
            assert (as_numpy(converted).dtype, as_numpy(converted).tolist()) == (dtype, x.tolist())


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_a_recorded_backward_pass_repeats_the_vjp_in_the_librarys_own_convention(name):
    library, needs = on_the_cpu(name), (False, True)
    counts, z, y_bar = np.int32([2, 3]), np.complex64([1 + 2j, 3 - 1j]), np.complex64([1j, 2 - 1j])
    inputs, expected = (library.array(counts), library.array(z)), (2 * counts * z).conj() * y_bar

    def function(counts, z):
        return counts + 1, counts * z * z

    nothing, z_bar = library.differentiate(function, inputs, (None, library.array(y_bar)), needs)
    assert (nothing, library.numpy(z_bar)) == (None, pytest.approx(expected))

    own = np.conj if library.conjugates_gradients else np.asarray
    _, prepare = library.record(function, inputs, needs)
    backward = prepare((None, library.array(own(y_bar))))
    for nothing, z_bar in (backward(), backward()):
        assert (nothing, own(library.numpy(z_bar))) == (None, pytest.approx(expected))
