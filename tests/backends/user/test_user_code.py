"""`verify(forward=, vjp=)`, in this process. tests/verification has the workers."""

import numpy as np
import pytest

import workbench as wb
from workbench import cli
from workbench.reports.findings import gather

NARROW = wb.Supports(dtypes="float32", batch=False, strided=False, empty=False, multiple_of=16, max_size=64)


def verify(op, **arguments):
    return wb.verify(op, **{"isolate": False, "dtypes": "float32", **arguments})


def ours(name):
    op = getattr(wb.ops, name)
    return (
        lambda *inputs, **options: op(*inputs, **options, backend="scipy"),
        lambda *groups, **options: op.vjp(*groups, **options, backend="scipy"),
    )


def the_finding(report):
    [finding] = gather(report.results).failures
    return finding


@pytest.mark.parametrize(
    ("op", "forward"),
    [
        ("solve", np.linalg.solve),
        ("inv", np.linalg.inv),
        ("cholesky", np.linalg.cholesky),
        ("eig", np.linalg.eig),
        ("gemm", np.matmul),
    ],
)
def test_numpy_passes(op, forward):
    verify(op, forward=forward, dtypes=["float64", "complex64"]).raise_on_failure()


@pytest.mark.parametrize("op", ["gemv", "lu_solve", "lu_factor", "set_diag", "eig"])
def test_our_own_functions_pass_as_a_users(op):
    forward, vjp = ours(op)
    report = verify(op, forward=forward, vjp=vjp, sizes=3)
    report.raise_on_failure()
    assert {result.check for result in report.results} == {"forward", "gradient"}


def test_only_what_was_given_is_checked():
    forward, vjp = ours("inv")
    assert {result.check for result in verify("inv", forward=forward, sizes=2).results} == {"forward"}
    assert {result.check for result in verify("inv", vjp=vjp, sizes=2).results} == {"gradient"}


def test_needs_reaches_only_a_vjp_that_names_it():
    seen, right = set(), ours("solve")[1]

    def named(inputs, outputs, cotangents, needs):
        seen.add(needs)
        return right(inputs, outputs, cotangents, needs=needs)

    def unnamed(inputs, outputs, cotangents, **options):
        assert set(options) == {"adjoint"}
        return right(inputs, outputs, cotangents, **options)

    assert {verify("solve", vjp=vjp, sizes=2).status for vjp in (named, unnamed)} == {"pass"}
    assert seen == {(True, True), (True, False), (False, True)}


def blas_style(a, b, c, alpha, beta):
    c[...] = alpha * (a @ b) + (beta * c if beta else 0)
    return c


def test_a_result_may_be_written_into_an_operand_but_nothing_else_may_change():
    assert verify("gemm", forward=blas_style, supports=wb.Supports(broadcast=False)).status == "pass"

    def scribbling(a, b):
        product = a @ b
        b[...] = 0
        return product

    assert "its argument b" in the_finding(verify("gemm", forward=scribbling, sizes=2)).message


def test_supports_makes_cases_that_fit_and_is_printed():
    shapes = set()

    def narrow(a, b):
        assert (a.ndim, a.dtype, a.flags.c_contiguous, b.flags.c_contiguous) == (2, np.float32, True, True)
        shapes.add((*a.shape, len(b)))
        return a @ b.T

    supports = wb.Supports(**{**vars(NARROW), "options": {"trans_b": ["T"]}})
    report = verify("gemm", forward=narrow, supports=supports, dtypes=None)
    assert {result.status for result in report.results} == {"pass"}
    assert {n for shape in shapes for n in shape} == {16, 32, 48, 64}
    assert any(len(set(shape)) == 3 for shape in shapes)
    assert "multiple_of=16" in str(report)


def test_reading_c_when_beta_is_zero_is_one_finding():
    def sgemm(a, b, c, alpha, beta):
        return alpha * (a @ b) + beta * c

    assert "It reads c when beta=0" in the_finding(verify("gemm", forward=sgemm, supports=NARROW)).cause


def test_not_implemented_is_unsupported_unless_it_was_claimed():
    def small_only(a):
        if a.shape[-1] > 8:
            raise NotImplementedError("n > 8")
        return np.linalg.inv(a)

    assert {result.status for result in verify("inv", forward=small_only).results} >= {"pass", "unsupported"}
    assert verify("inv", forward=small_only, supports=wb.Supports(max_size=8)).status == "pass"
    assert verify("inv", forward=small_only, supports=wb.Supports(max_size=16)).causes == {"error"}


def test_one_based_pivots():
    def lapack_style(a):
        lu, pivots = wb.ops.lu_factor(a, backend="scipy")
        return lu, pivots.astype(np.int64) + 1

    one_based = wb.Convention(pivot_base=1)
    assert verify("lu_factor", forward=lapack_style, convention=one_based, sizes=4).status == "pass"
    assert "Convention(pivot_base=1)" in the_finding(verify("lu_factor", forward=lapack_style, sizes=4)).cause

    def from_factors(lu, pivots, b):
        return wb.ops.lu_solve(lu, pivots - 1, b, backend="scipy")

    assert verify("lu_solve", forward=from_factors, convention=one_based, sizes=4).status == "pass"
    assert (
        "Convention(pivot_base=1)" in the_finding(verify("lu_solve", forward=from_factors, sizes=4, isolate=True)).cause
    )


def test_the_conventions_of_gradients():
    right = ours("cholesky")[1]

    def like_jax_and_triangular(inputs, outputs, cotangents):
        (gradient,) = right(inputs, outputs, (cotangents[0].conj(),))
        return ((np.tril(gradient) + np.tril(gradient, -1)).conj(),)

    def check(**convention):
        return verify(
            "cholesky", vjp=like_jax_and_triangular, dtypes="complex64", sizes=3, convention=wb.Convention(**convention)
        )

    assert check(complex="jax", cholesky_gradient="triangle").status == "pass"
    assert "cholesky_gradient='triangle'" in the_finding(check(complex="jax")).cause
    finding = the_finding(check(cholesky_gradient="any"))
    assert finding.cause.startswith("conjugate")
    assert "Convention(complex='jax', cholesky_gradient='any')" in finding.cause


def test_a_vjp_that_cannot_take_what_is_claimed_does_not_pass():
    def unimplemented(inputs, outputs, cotangents):
        raise NotImplementedError

    arguments = {"forward": lambda x, alpha: alpha * x, "sizes": 2}
    supports = wb.Supports(options={"alpha": [2, 3]})
    assert (
        "no parameter alpha"
        in the_finding(verify("scal", vjp=lambda i, o, c: c, supports=supports, **arguments)).message
    )
    assert verify("scal", vjp=unimplemented, **arguments).status == "inconclusive"


def test_waiving_rounding_does_not_waive_a_gross_error():
    def forward(a, b):
        a, b = (x.astype(np.float16).astype(x.dtype) for x in (a, b))
        return a[:, :32] @ b[:32]

    arguments = {"supports": wb.Supports(batch=False, strided=False, empty=False), "cases": "*/random/*"}
    report = verify("gemm", forward=forward, waive=wb.Waiver("*", cause="precision", reason="float16"), **arguments)
    assert (report.status, "waived" in {result.status for result in report.results}) == ("fail", True)


def test_wrong_eigenvectors_are_not_put_down_to_rounding():
    def transposed(a):
        w, v = np.linalg.eig(a)
        return w, v.mT

    report = verify("eig", forward=transposed, sizes=4, cases="*/random/*")
    assert (report.status, "precision" in report.causes) == ("fail", False)


def test_a_users_matrix_outside_the_claim_is_unsupported():
    report = verify("inv", forward=np.linalg.inv, supports=NARROW, matrices=[np.eye(16), np.eye(5)])
    assert [result.status for result in report.results] == ["pass", "unsupported"]


def fails_at_33(a):
    return np.linalg.inv(a) * (2 if a.shape[-1] == 33 else 1)


def test_waivers(tmp_path):
    waiver = wb.Waiver("*33x33*", reason="known")
    report = verify("inv", forward=fails_at_33, waive=[waiver, wb.Waiver("*", cause="crash", reason="old")])
    assert (report.status, report.causes) == ("pass", set())
    assert [result.waiver for result in report.results if result.status == "waived"] == ["known"]
    assert [note for note in report.notes if "matches no failure" in note] == [
        "The waiver for '*' (old) matches no failure."
    ]
    (tmp_path / "w.toml").write_text('\ufeff[[waiver]]\r\ncases = "*33x33*"\r\ncause = "scale"\r\nreason = "known"\r\n')
    assert verify("inv", forward=fails_at_33, waive=tmp_path / "w.toml").status == "pass"
    (tmp_path / "w.toml").write_text('[[waiver]]\ncases = "*"\n')
    with pytest.raises(ValueError, match=r"w\.toml.*reason"):
        verify("inv", forward=fails_at_33, waive=tmp_path / "w.toml")


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_inverse.py").write_text(
        "import numpy as np, workbench as wb\nSMALL = wb.Supports(max_size=4)\n"
        "def inv(a):\n    return np.linalg.inv(a) * (1 + (a.shape[-1] > 4))\n"
    )
    command = ["verify", "inv", "--dtype", "float32", "--forward"]
    assert cli.main([*command, "my_inverse:inv"]) == 1
    assert cli.main([*command, "my_inverse.py:inv", "--supports", "my_inverse:SMALL", "--no-isolate"]) == 0
    assert cli.main([*command, "my_inverse:missing"]) == 2
    assert "my_inverse has no missing" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"ops": None, "forward": abs}, ValueError, "name the one operation"),
        ({"forward": lambda a: a}, TypeError, r"forward\(a, b, \*, adjoint=False\)"),
        ({"forward": "solve"}, TypeError, "must be a function"),
        ({"vjp": lambda a, b: a}, TypeError, r"vjp\(inputs, outputs, cotangents"),
        ({"supports": NARROW}, ValueError, "give forward= or vjp="),
        ({"forward": np.linalg.solve, "supports": {}}, TypeError, "wb.Supports"),
        (
            {"forward": np.linalg.solve, "supports": wb.Supports(options={"trans": "T"})},
            ValueError,
            "options are: adjoint",
        ),
        ({"forward": np.linalg.solve, "arrays": "tensorflow"}, ValueError, "arrays must be one of"),
        ({"forward": np.linalg.solve, "checks": "gradient"}, ValueError, "needs a vjp"),
        ({"timeout": 0}, ValueError, "timeout must be"),
        ({"checked": True, "backend": "scipy"}, ValueError, "needs the emulator"),
    ],
)
def test_a_mistake_in_the_call_is_named(arguments, error, words):
    with pytest.raises(error, match=words):
        wb.verify(**{"ops": "solve", **arguments})
