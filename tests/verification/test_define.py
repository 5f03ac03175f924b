"""`wb.define` refuses at once what does not fit, and takes what does."""

import numpy as np
import pytest

import workbench as wb
from tests.defined import softmax, stable, stable_vjp, vjp_without_sum
from workbench.operations import catalogue


@pytest.mark.parametrize(
    ("signature", "words"),
    [
        ("(n)", "needs one '->'"),
        ("(n)->(n)->(n)", "needs one '->'"),
        ("n->n", "each input is a list of axes in brackets"),
        ("(n)(n)->(n)", "commas part them"),
        ("(n)->", "each output is a list of axes"),
        ("(n)->(m)", "no input has the axis m"),
        ("(...,n)->(...,n)", "leave out '...'"),
        ("(n?)->(n?)", "optional axis"),
        ("(n,)->(n)", "a name or a positive integer, not ''"),
        ("(0)->(0)", "a name or a positive integer, not '0'"),
        ("(n m)->(n)", "not 'n m'"),
    ],
)
def test_a_bad_signature_is_explained(signature, words):
    with pytest.raises(ValueError, match="is not a gufunc signature") as raised:
        wb.define("bad", stable, signature)
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("reference", "signature", "words"),
    [
        (stable, "(n)->()", r"the output in the shape \(6,\), where the signature asks for \(\)"),
        (lambda x: x.sum(-1), "(n)->(n)", r"given the shapes \(6,\).*in the shape \(\)"),
        (lambda x: x, "(m,n)->(n,m)", r"\(6, 4\), where the signature asks for \(4, 6\)"),
        (lambda x: (x, x), "(n)->(n)", "returned 2 outputs, where the signature asks for 1"),
        (stable, "(n)->(n),()", "returned 1 output, where"),
        (lambda x: None, "(n)->()", "returned NoneType"),
        (lambda x: x.missing, "(n)->(n)", "raised AttributeError"),
        (lambda x: x / x.sum(), "(n)->(n)", "mixes the items of a batch.*axis=-1"),
        (lambda x: x.sum(), "(n)->()", "axis=-1"),
        (lambda x: x.astype(np.float32), "(n)->(n)", "must keep double precision"),
        (lambda x: x + np.random.default_rng().random(x.shape), "(n)->(n)", "another result each time"),
        (np.log, "()->()", "not finite.*give inputs="),
    ],
)
def test_a_reference_that_does_not_fit_is_refused_and_not_remembered(reference, signature, words):
    with pytest.raises(ValueError, match=f"cannot define unfit as .*{words}"):
        wb.define("unfit", reference, signature)
    with pytest.raises(ValueError, match="unknown operation 'unfit'"):
        catalogue.find("unfit")


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"name": "solve"}, ValueError, "solve is built in"),
        ({"name": "a/b"}, ValueError, "goes into case ids"),
        ({"name": stable}, TypeError, "name must be a string"),
        ({"signature": None}, TypeError, "signature must be a string"),
        ({"reference": "softmax"}, TypeError, "reference"),
        ({"signature": "(n),(n)->(n)"}, TypeError, r"reference\(x0, x1\)"),
        ({"options": {"causal": [False, True]}}, TypeError, "no parameter for the option causal"),
        ({"options": {"needs": [1]}}, ValueError, "cannot be called 'needs'"),
        ({"options": {"scale": [print]}}, ValueError, "cannot be written in a case id"),
        ({"options": {"scale": []}}, ValueError, "scale"),
        ({"options": ["causal"]}, TypeError, "options must be a dict"),
        ({"dtypes": "int8"}, ValueError, "those of the floating inputs"),
        ({"inputs": "positive"}, TypeError, r"inputs\(rng, shapes\)"),
        ({"inputs": lambda rng, shapes: np.ones(3)}, ValueError, r"inputs returned the array in the shape \(3,\)"),
        ({"inputs": lambda rng, shapes: np.ones(shapes[0], int)}, ValueError, "integers alone"),
        ({"vjp": lambda x: x}, TypeError, r"vjp\(inputs, outputs, cotangents"),
        ({"vjp": lambda inputs, outputs, cotangents: (1.0,)}, ValueError, "vjp returned the gradient in the shape"),
        ({"vjp": vjp_without_sum}, ValueError, "vjp is not the reference's derivative in x"),
    ],
)
def test_a_bad_argument_is_named(change, error, words):
    with pytest.raises(error, match=words):
        wb.define(**{"name": "bad", "reference": stable, "signature": "(n)->(n)"} | change)


def test_a_rule_is_tried_with_each_option():
    with pytest.raises(ValueError, match="derivative in x with twice=True"):
        wb.define(
            "bad", lambda x, twice: stable(x * (1 + twice)), "(n)->(n)", stable_vjp, None, {"twice": [False, True]}
        )


def test_a_reference_for_one_item_is_called_on_each():
    def difference(x):
        return np.convolve(x, [1, -1])[: len(x)]

    op = wb.define("difference", difference, " ( n ) -> ( n ) ")
    assert repr(op) == "<operation difference (n)->(n)>"
    how = {"dtypes": "float32", "sizes": 5, "isolate": False}
    assert wb.verify(op, forward=lambda x: np.diff(x, prepend=x.dtype.type(0)), **how).status == "pass"
    assert wb.verify(op, forward=lambda x: np.diff(x, append=x.dtype.type(0)), **how).status == "fail"


def test_a_name_stands_for_its_latest_definition_and_joins_no_list():
    first, second = (wb.define("again", reference, "()->()") for reference in (np.sin, np.cos))
    assert catalogue.find("again") is second
    assert wb.verify(first, forward=np.sin, dtypes="float32", sizes=3, isolate=False).status == "pass"
    assert all(op.built_in for op in catalogue.operations())


@pytest.mark.parametrize("how", [{}, {"backend": "scipy"}, {"backend": "scipy", "forward": stable}])
def test_its_reference_is_not_checked_against_itself(how):
    with pytest.raises(ValueError, match="no backend of ours has it"):
        wb.verify(softmax, **how)
