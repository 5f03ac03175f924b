"""The faults that `workbench verify --backend paddle` finds in Paddle 3.3.1, each shown with Paddle alone.

`python tools/paddle_faults.py` runs each in a process of its own, since some end it.
"""

import subprocess
import sys
from typing import Any

import numpy as np
import paddle
from paddle import linalg


def tensor(values: Any, *, wanted: bool = False) -> Any:
    return paddle.to_tensor(np.array(values), stop_gradient=not wanted)


def gradient(y: Any, x: Any) -> Any:
    y.real().sum().backward() if y.is_complex() else y.sum().backward()
    return None if x.grad is None else x.grad.numpy().ravel().tolist()


def eig_reuses_the_first_cotangent() -> tuple:
    a = tensor([[[2.0]]] * 3, wanted=True)
    return gradient(linalg.eig(a)[0].real() * tensor([[1.0], [10], [100]]), a), [1, 10, 100]


def eig_of_nan_exits() -> tuple:
    return linalg.eig(tensor(np.full((3, 3), np.nan))), "an error, or NaN"


def eig_of_a_small_real_matrix() -> tuple:
    a = np.array([[1e-9, 1e-9], [-1e-9, 1e-9]])
    w, v = (y.numpy() for y in linalg.eig(tensor(a)))
    return float(abs(a @ v - v * w).max() / 1e-9), "a residual of about 1e-16"


def triangular_solve_with_a_unit_lower_triangle() -> tuple:
    a, b = tensor([[1.0, 0], [3, 1]], wanted=True), tensor([[1.0], [2]], wanted=True)
    return gradient(linalg.triangular_solve(a, b, upper=False, unitriangular=True), a), [0, 0, -1, 0]


def triangular_solve_when_b_needs_no_gradient() -> tuple:
    a = tensor([[2.0]], wanted=True)
    return gradient(linalg.triangular_solve(a, tensor([[1.0]])), a), [-0.25]


def solve_when_b_needs_no_gradient() -> tuple:
    a = tensor([[2.0]], wanted=True)
    return gradient(linalg.solve(a, tensor([[1.0]])), a), [-0.25]


def solve_when_a_broadcast_b_needs_no_gradient() -> tuple:
    a = tensor(np.full((2, 1, 1, 1), 2.0), wanted=True)
    return gradient(linalg.solve(a, tensor(np.ones((1, 2, 1, 1)))), a), [-0.5, -0.5]


def lu_solve_ignores_the_conjugate() -> tuple:
    return linalg.lu_solve(tensor([[1 + 0j]]), *linalg.lu(tensor([[1j]])), "C").item(), 1j


def lu_solve_gradient_of_complex_b() -> tuple:
    b = tensor([[1 + 0j]], wanted=True)
    return gradient(linalg.lu_solve(b, *linalg.lu(tensor([[1j]]))), b), [1j]


def lu_solve_gradient_of_transposed_factors() -> tuple:
    def solve(lu: Any) -> Any:
        return linalg.lu_solve(tensor([[1.0], [0]]), lu, tensor(np.int32([1, 2])), "T")

    values, step = np.array([[2, 1], [0.5, 4]]), 1e-6 * np.eye(4).reshape(4, 2, 2)
    differences = [round((solve(tensor(values + h)) - solve(tensor(values - h))).sum().item() / 2e-6, 6) for h in step]
    lu = tensor(values, wanted=True)
    return gradient(solve(lu), lu), differences


def lu_solve_of_an_empty_batch() -> tuple:
    empty = tensor(np.ones((0, 1, 1)))
    return linalg.lu_solve(empty, empty, tensor(np.ones((0, 1), np.int32))).shape, [0, 1, 1]


def matmul_gradient_with_batch_ranks_that_differ() -> tuple:
    a, b = tensor(np.ones((2, 1, 1, 1)), wanted=True), tensor(np.ones((2, 1, 1)), wanted=True)
    return gradient(a @ b, a), [2, 2]


def matmul_gradient_of_an_empty_batch() -> tuple:
    b = tensor(np.ones((0, 1, 1)), wanted=True)
    return gradient(tensor(np.ones((0, 1, 1))) @ b, b), []


def complex128_times_a_scalar() -> tuple:
    return (tensor([1 + 0j]) * (0.1 + 0.1j)).item(), 0.1 + 0.1j


def diagonal_scatter_gives_the_diagonal_no_gradient() -> tuple:
    diagonal = tensor([1.0, 2], wanted=True)
    return gradient(paddle.diagonal_scatter(tensor(np.zeros((2, 2)), wanted=True), diagonal), diagonal), [1, 1]


def diagonal_scatter_of_an_empty_diagonal() -> tuple:
    return paddle.diagonal_scatter(tensor(np.zeros((3, 0))), tensor(np.zeros(0)), 1).shape, [3, 0]


FAULTS = {
    name: show for name, show in list(globals().items()) if getattr(show, "__annotations__", None) == {"return": tuple}
}

if __name__ == "__main__" and len(sys.argv) > 1:
    try:
        print("got {}, where {} is right".format(*FAULTS[sys.argv[1]]()))
    except Exception as error:
        print(f"got {type(error).__name__}: {str(error).splitlines()[0]}")
elif __name__ == "__main__":
    for name in FAULTS:
        run = subprocess.run([sys.executable, __file__, name], capture_output=True, text=True)
        said = [line for line in run.stdout.splitlines() if line.startswith("got")]
        print(f"{name}: {said[0] if said else f'the process ended with status {run.returncode}'}")
