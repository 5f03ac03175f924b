"""Whatever a library writes is read back exactly."""

import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import workbench as wb


def named_frame(a):
    return pd.DataFrame(a).add_prefix("column ").add_prefix("row ", axis=0)


def gzipped_mtx(path, a):
    with gzip.open(path, "wb") as file:
        scipy.io.mmwrite(file, a)


BATCHED = {
    "a.npy": np.save,
    "a.npz": np.savez,
    "compressed.npz": np.savez_compressed,
    "a.mat": lambda path, a: scipy.io.savemat(path, {"A": a}),
    "compressed.mat": lambda path, a: scipy.io.savemat(path, {"A": a}, do_compression=True),
}
SINGLE = {
    "array.mtx": scipy.io.mmwrite,
    "coordinate.mtx": lambda path, a: scipy.io.mmwrite(path, scipy.sparse.coo_array(a)),
    "a.mtx.gz": gzipped_mtx,
    "sparse.npz": lambda path, a: scipy.sparse.save_npz(path, scipy.sparse.csr_array(a)),
    "sparse.mat": lambda path, a: scipy.io.savemat(path, {"A": scipy.sparse.csc_array(a)}),
    "a.txt": np.savetxt,
    "a.txt.gz": np.savetxt,
    "a.csv": lambda path, a: np.savetxt(path, a, delimiter=",", header="a title"),
    "a.tsv": lambda path, a: np.savetxt(path, a, delimiter="\t", newline="\r\n"),
    "pandas.csv": lambda path, a: pd.DataFrame(a).to_csv(path, na_rep="nan"),
    "named.tsv": lambda path, a: named_frame(a).to_csv(path, sep="\t", na_rep="nan", encoding="utf-16"),
    "european.csv": lambda path, a: pd.DataFrame(a).map(lambda x: str(x).replace(".", ",")).to_csv(path, sep=";"),
}


def matrices(most_axes):
    shapes = array_shapes(min_dims=2, max_dims=most_axes, max_side=4)
    # Small integers are the entries most easily mistaken for labels.
    real = arrays(float, shapes, elements=st.floats() | st.integers(0, 3))
    return real | arrays(complex, shapes, elements=st.complex_numbers(allow_nan=False, allow_infinity=False))


@pytest.mark.parametrize("name", BATCHED | SINGLE)
@settings(max_examples=30, deadline=None)
@given(data=st.data())
def test_round_trip(tmp_path_factory, name, data):
    a = data.draw(matrices(4 if name in BATCHED else 2))
    path = tmp_path_factory.getbasetemp() / name
    with np.errstate(all="ignore"):
        (BATCHED | SINGLE)[name](path, a)
    loaded = wb.load_matrix(path, batch="first")
    assert loaded.shape == a.shape
    np.testing.assert_array_equal(loaded, a)
