"""`gradcheck` on PyTorch's modules, sparse tensors and autograd functions."""

import copy
import subprocess
import sys
import types
from pathlib import Path

import pandas
import pytest

import workbench as wb
from tests.verification.test_gradcheck import statuses

torch = pytest.importorskip("torch")
nn, BOTH_MODES = torch.nn, ("reverse", "forward")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


class Doubled(torch.autograd.Function):
    """The identity, with twice its gradient."""

    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, y_bar: 2 * y_bar)


class FaultyLinear(nn.Linear):
    def forward(self, x):
        return nn.functional.linear(x, Doubled.apply(self.weight), self.bias)


def test_a_modules_parameters_are_checked_however_it_is_reached():
    layer, x = FaultyLinear(3, 2), torch.randn(4, 3)
    expected = {"input 0": "pass", "weight": "fail", "bias": "pass"}
    assert statuses(wb.gradcheck(layer, None, x)) == expected
    for arguments in ((layer.forward, None, x), (lambda x: layer(x), None, x), (lambda m, x: m(x), None, layer, x)):
        assert sorted(statuses(wb.gradcheck(*arguments)).values()) == ["fail", "pass", "pass"]
    assert statuses(wb.gradcheck(layer, None, x, wrt="bias")) == {"bias": "pass"}
    layer.weight.requires_grad_(False)
    frozen = wb.gradcheck(layer, None, x)
    assert (frozen.status, "no argument of f: weight" in frozen.notes[0]) == ("pass", True)


@pytest.mark.parametrize("sparse", [False, True])
def test_an_embedding_has_only_its_parameters_to_check(sparse):
    assert statuses(wb.gradcheck(nn.Embedding(5, 3, sparse=sparse), None, torch.tensor([0, 4, 4]))) == {
        "weight": "pass"
    }


def test_a_reference_with_parameters_of_its_own():
    layer = nn.Linear(3, 2)
    assert (
        len(report := wb.gradcheck(layer, None, torch.randn(4, 3), reference=copy.deepcopy(layer).double()).results)
        == 3
    )
    assert {result.status for result in report} == {"pass"}


def test_what_cannot_be_moved_is_named():
    layer, x = nn.Linear(3, 3), torch.randn(4, 3)
    through_closure = wb.gradcheck(lambda w: layer(x), None, layer.weight)
    assert (statuses(through_closure)["w"], "closure" in through_closure.results[0].message) == ("inconclusive", True)
    earlier = layer(x)
    assert statuses(wb.gradcheck(lambda y: y * earlier, None, x)) == {"y": "pass", "a captured tensor": "inconclusive"}
    earlier.sum().backward()  # its graph is still whole
    ruled = wb.gradcheck(layer, lambda i, o, c: c[0] @ layer.weight.detach(), x)
    assert statuses(ruled) == {"input 0": "pass", "weight": "inconclusive", "bias": "inconclusive"}


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.ones(()))

    def forward(self, x):
        self.calls = self.calls + 1
        return x * self.calls


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_model_with_state_and_dropout_passes_and_is_left_as_it_was(dtype):
    model = nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.Dropout(0.3), Counting(), nn.Tanh()).to(
        dtype
    )
    x = torch.randn(6, 3, dtype=dtype)
    before, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    wb.gradcheck(model, None, x, modes=BOTH_MODES, order=2).raise_on_failure()
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), generator)
    assert all(parameter.grad is None for parameter in model.parameters())


class Gated(torch.autograd.Function):
    @staticmethod
    def forward(context, x, gate, factor):
        context.x, context.gate, context.factor = x, gate, factor
        total = x.sum()
        context.mark_non_differentiable(total)
        return x * gate, total, None

    @staticmethod
    def backward(context, y_bar, *_):
        return y_bar * context.gate, context.factor and context.factor * y_bar * context.x, None


def test_constants_and_outputs_that_are_not_differentiable():
    x, gate = torch.randn(4, requires_grad=True), torch.rand(4)
    report = wb.gradcheck(Gated.apply, None, x, gate, None)
    assert statuses(report) == {"input 0": "pass"}
    assert [note.split(":")[0].split(",")[0] for note in report.notes] == [
        "input 1 is a constant",
        "Output 1 is not differentiable",
    ]
    assert statuses(wb.gradcheck(Gated.apply, None, x, gate, 2))["input 1"] == "fail"
    assert wb.gradcheck(Gated.apply, None, x, gate, None, wrt=1).causes == {"zero"}
    assert wb.gradcheck(Gated.apply, None, x, gate.requires_grad_(), None).causes == {"zero"}


def test_a_jvp_of_ones_own_needs_no_autodiff():
    def jvp(inputs, outputs, tangents):
        return inputs[0].cos() * tangents[0]

    assert wb.gradcheck(lambda x: x.detach().sin(), None, torch.randn(3), jvp=jvp, modes="forward")


def test_a_function_that_addresses_the_storage_of_a_view():
    storage = torch.randn(10)
    assert wb.gradcheck(lambda x: x.as_strided((2,), (1,), 7).exp(), None, storage[6:])


def test_a_buffer_that_numpy_cannot_hold_is_no_obstacle():
    layer = nn.Linear(3, 2)
    layer.register_buffer("packed", torch.zeros(4, dtype=torch.float8_e4m3fn))
    assert wb.gradcheck(layer, None, torch.randn(4, 3))


def test_an_input_whose_gradient_is_refused_is_a_constant():
    x, mean, variance = torch.randn(5, 3), torch.randn(3), 1 + torch.rand(3)
    assert statuses(wb.gradcheck(nn.functional.batch_norm, None, x, mean, variance)) == {"input": "pass"}


def test_a_function_with_no_gradient_at_all_is_no_pass():
    assert wb.gradcheck(lambda x: x.detach().sin(), None, torch.randn(3)).status == "inconclusive"
    assert wb.gradcheck(lambda x: x.detach().sin(), None, torch.randn(3, requires_grad=True)).causes == {"zero"}


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_the_stored_entries_of_a_sparse_tensor(layout):
    a, b = torch.randn(4, 4).triu().to_sparse(layout=layout).requires_grad_(), torch.randn(4, 2)
    assert statuses(wb.gradcheck(lambda a, b: a @ b, None, a, b)) == {"a": "pass", "b": "pass"}
    assert wb.gradcheck(lambda a, b: Doubled.apply(a.to_dense()) @ b, None, a, b, wrt=0).causes == {"scale"}
    for factor, status in ((1, "pass"), (2, "fail")):
        report = wb.gradcheck(lambda a, b: a @ b, lambda i, o, c, k=factor: (k * c[0] @ i[1].T, None), a, b, wrt=0)
        assert report.status == status


def square(fault):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            context.save_for_forward(x)
            context.slope = 2 * x
            return x * x

        @staticmethod
        def backward(context, y_bar):
            if fault == "uses up its state":
                return context.slope.mul_(y_bar).clone()
            y_bar = y_bar.as_strided(y_bar.shape, (1,)) if fault == "ignores strides" else y_bar
            return y_bar * (context.slope if fault == "detached" else 2 * context.saved_tensors[0])

        @staticmethod
        def jvp(context, x_dot):
            return x_dot * context.saved_tensors[0] * (1 if fault == "half the tangent" else 2)

    return lambda x: Square.apply(x)


@pytest.mark.parametrize(
    ("fault", "keywords", "failures"),
    [
        (None, {"modes": BOTH_MODES, "order": 2}, {}),
        ("uses up its state", {}, {"x": "nondeterministic"}),
        ("ignores strides", {}, {"x": "layout"}),
        ("half the tangent", {}, {}),
        ("half the tangent", {"modes": BOTH_MODES}, {"x (forward mode)": "scale"}),
        ("detached", {"modes": BOTH_MODES}, {}),
        ("detached", {"order": 2}, {"x (second order)": "zero"}),
    ],
)
def test_each_fault_shows_in_its_own_mode(fault, keywords, failures):
    report = wb.gradcheck(square(fault), None, torch.randn(5, dtype=torch.float64), **keywords)
    assert {result.operand: result.cause for result in report.results if result.status != "pass"} == failures


def test_a_linear_function_passes_to_second_order_and_a_missing_mode_is_inconclusive():
    assert wb.gradcheck(lambda x: 3 * x.cumsum(0), None, torch.randn(4), order=2, modes=BOTH_MODES)
    assert wb.gradcheck(Doubled.apply, None, torch.randn(4), modes="forward").status == "inconclusive"


def test_pytorchs_refusal_of_a_loss_on_the_phase_is_not_blamed_on_it():
    a = torch.randn(4, 4, dtype=torch.complex128)
    for f in (torch.linalg.eig, torch.linalg.svd):
        [result] = wb.gradcheck(f, None, a).results
        assert (result.status, "phase" in result.message) == ("inconclusive", True)
    assert wb.gradcheck(torch.linalg.eigvals, None, torch.diag(torch.tensor([1.0, 2, 3])))


def test_a_sample_of_pytorchs_own_operations(tmp_path):
    """It has a process of its own, since loading PyTorch's test suite changes its settings."""
    names = [
        "linalg.cholesky",
        "linalg.svd",
        "nn.functional.[bdg]*",
        "logsumexp",
        "special.log_ndtr",
        "fft.rfft",
        "cummax",
    ]
    command = [sys.executable, "-m", "benchmarks.torch_operations", *names, "--samples=1", f"--csv={tmp_path}/rows.csv"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr[-2000:]
    rows = pandas.read_csv(tmp_path / "rows.csv")
    assert set(rows.what) == {"reverse", "forward", "second order", "planted"}
    assert (rows.status[rows.what != "planted"] == "pass").mean() > 0.9


def test_a_backward_pass_that_takes_another_path_when_it_is_recorded():
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(context, y_bar):
            (x,) = context.saved_tensors
            return y_bar * (x.sin() if torch.is_grad_enabled() else x.cos())

    found = statuses(wb.gradcheck(Sine.apply, None, torch.randn(4), order=2))
    assert (found["input 0"], found["input 0 (second order)"]) == ("pass", "fail")


class Cut(nn.Linear):
    def forward(self, x):
        return x @ self.weight.data.T + self.bias


def test_a_parameter_that_is_cut_from_the_graph_fails_however_it_is_reached():
    layer, x, scale = Cut(3, 2), torch.randn(4, 3), torch.randn(3, requires_grad=True)
    assert wb.gradcheck(lambda x: layer(x), None, x).causes == {"zero"}
    assert wb.gradcheck(lambda x, m: m(x), None, x, options={"m": layer}).causes == {"zero"}
    assert statuses(wb.gradcheck(lambda x, w: x * w.detach(), None, x, options={"w": scale})) == {
        "x": "pass",
        "w": "fail",
    }

    def with_teacher(x):
        with torch.no_grad():
            target = layer(torch.ones(3))
        return x[:, :2] * target

    assert wb.gradcheck(with_teacher, None, x)


def test_an_input_that_is_also_reached_through_a_closure_is_no_pass():
    w = torch.randn(3, requires_grad=True)
    assert wb.gradcheck(lambda v: Doubled.apply(w) + v.sin(), None, w).status == "inconclusive"


def test_what_a_copy_would_lose_is_kept_or_named():
    class Flattening(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.x = x
            return x.sin()

        @staticmethod
        def backward(context, y_bar):
            return y_bar * context.x.as_strided(context.x.shape, (1,)).cos()

    class Subclass(torch.Tensor):
        pass

    assert wb.gradcheck(Flattening.apply, None, torch.randn(4))
    assert wb.gradcheck(Flattening.apply, None, torch.randn(8)[::2]).status == "fail"
    assert "Subclass" in wb.gradcheck(torch.sin, None, torch.randn(3).as_subclass(Subclass)).results[-1].message


def test_a_function_that_takes_a_gradient_itself():
    def penalty(x):
        return torch.autograd.grad(x.sin().sum(), x, create_graph=True)[0] ** 2

    assert wb.gradcheck(penalty, None, torch.randn(4, requires_grad=True))


def test_infinite_outputs_under_a_mask():
    mask = torch.full((3, 4), -torch.inf).triu(2)
    report = wb.gradcheck(lambda x: (x + mask).log_softmax(-1), None, torch.randn(3, 4))
    assert (report.status, "in 3 of its outputs' entries" in report.notes[0]) == ("pass", True)
    assert wb.gradcheck(lambda x: Doubled.apply(x + mask), None, torch.randn(3, 4)).causes == {"scale"}


def test_a_compiled_module_and_a_reentrant_checkpoint():
    from torch.utils.checkpoint import checkpoint

    layer, x = nn.Linear(3, 2).double(), torch.randn(4, 3, dtype=torch.float64, requires_grad=True)
    assert len(statuses(report := wb.gradcheck(torch.compile(layer, backend="eager"), None, x))) == 3
    assert report
    assert wb.gradcheck(lambda x: checkpoint(layer, x, use_reentrant=False), None, x)
    assert "use_reentrant=False" in str(
        report := wb.gradcheck(lambda x: checkpoint(layer, x, use_reentrant=True), None, x)
    )
    assert report.status == "inconclusive"


def test_no_state_is_left_changed():
    table, norm, twin = nn.Embedding(4, 3, max_norm=0.5), nn.BatchNorm1d(3), nn.BatchNorm1d(3).double()
    mean, variance, x = torch.zeros(3), torch.ones(3), torch.randn(5, 3)
    state = [table.state_dict(), norm.state_dict(), twin.state_dict(), mean]
    before, earlier = copy.deepcopy(state), (norm.weight**2).sum()
    wb.gradcheck(table, None, torch.tensor([0, 2]))
    assert wb.gradcheck(norm, None, x, reference=twin, modes=BOTH_MODES)
    assert wb.gradcheck(lambda x: norm.forward(x), None, x)
    assert wb.gradcheck(lambda x: nn.functional.batch_norm(x, mean, variance, training=True), None, x)
    torch.testing.assert_close(state, before, rtol=0, atol=0)
    earlier.backward()


@pytest.mark.parametrize(
    ("f", "reference", "passes"),
    [
        (lambda x: {"a": x.sin(), "b": x.cos()}, lambda x: {"b": x.cos(), "a": x.sin()}, True),
        (lambda x: {"a": x.cos(), "b": x.sin()}, lambda x: {"b": x.cos(), "a": x.sin()}, False),
        (lambda x: (x.sin(), x.detach().mean(1)), lambda x: (x.sin(), x.mean(1)), True),
        (lambda x: (x.sin(), x.detach().mean(1) + 5), lambda x: (x.sin(), x.mean(1)), False),
        (lambda x: (x.amax(1), x.argmax(1)), lambda x: tuple(x.max(1)), True),
        (lambda x: (x.amax(1), x.argmin(1)), lambda x: tuple(x.max(1)), False),
        (lambda x: x.masked_fill(x < 0, -torch.inf), lambda x: x.masked_fill(x < 0, -torch.inf), True),
        (lambda x: x.masked_fill(x < 0, 7), lambda x: x.masked_fill(x < 0, -torch.inf), False),
        (lambda x: x.sin(), lambda x: (x.sin(), x.cos()), False),
    ],
)
def test_every_output_is_held_to_the_reference(f, reference, passes):
    report = wb.gradcheck(f, None, torch.randn(3, 4), reference=reference)
    assert (report.results[0].check, report.status) == (("gradient", "pass") if passes else ("forward", "fail"))


def test_a_formula_that_rounds_a_large_phase_is_not_failed():
    z = torch.complex(torch.tensor([[0.0, 40], [50, 0]]), torch.tensor([[1e3, 2e3], [3e3, 4e3]]))
    assert wb.gradcheck(lambda z: z.logsumexp(1), None, z, modes=BOTH_MODES).status != "fail"
    assert wb.gradcheck(lambda z: Doubled.apply(z).logsumexp(1), None, z).status == "fail"


def test_a_lazy_module_and_tensors_within_an_object():
    assert wb.gradcheck(nn.LazyLinear(2), None, torch.randn(4, 3))
    holder = types.SimpleNamespace(w=torch.randn(3, requires_grad=True))
    assert statuses(wb.gradcheck(lambda p: Doubled.apply(p.w), None, holder)) == {"p.w": "fail"}


def test_a_float16_gradient_that_underflows_under_a_small_cotangent_is_not_failed():
    x, gain = torch.randn(4, 4096).half(), torch.randn(4096).half()
    assert wb.gradcheck(lambda x: nn.functional.gelu(x * gain.to(x.dtype)), None, x).status != "fail"


@pytest.mark.parametrize(("change", "status"), [(torch.clone, "pass"), (Doubled.apply, "fail")])
def test_a_declared_precision_holds_at_second_order(change, status):
    def in_tf32(x):
        return (x.view(torch.int32) & -(1 << 13)).view(x.dtype) if x.dtype == torch.float32 else x

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, a, b):
            context.save_for_backward(a, b)
            return in_tf32(a) @ in_tf32(b)

        @staticmethod
        def backward(context, c_bar):
            a, b = context.saved_tensors
            return Product.apply(c_bar, b.T), Product.apply(change(a).T, c_bar)

    inputs = [torch.randn(24, 24, requires_grad=True) for _ in range(2)]
    assert wb.gradcheck(Product.apply, None, *inputs, order=2, precision=wb.Precision("tf32")).status == status
