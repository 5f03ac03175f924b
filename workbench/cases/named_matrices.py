"""The classic hard matrices, of order n."""

import numpy as np


def hilbert(n: int) -> np.ndarray:
    """Positive definite, and its condition grows like e^(3.5·n)."""
    return 1 / (np.arange(n) + np.arange(n)[:, None] + 1)


def kahan(n: int) -> np.ndarray:
    """Triangular, and much nearer to singular than its diagonal suggests."""
    return np.sin(1.2) ** np.arange(n)[:, None] * (np.eye(n) - np.cos(1.2) * np.tri(n, k=-1).T)


def grcar(n: int) -> np.ndarray:
    """Well conditioned, but with sensitive eigenvalues."""
    return sum((np.eye(n, k=k) for k in range(4)), -np.eye(n, k=-1))


def frank(n: int) -> np.ndarray:
    """Hessenberg with determinant 1; its small eigenvalues are ill-conditioned."""
    return np.triu(n - np.maximum(np.arange(n), np.arange(n)[:, None]), -1).astype(float)


def wilkinson(n: int) -> np.ndarray:
    """Partial pivoting doubles its last column at every step."""
    a = np.eye(n) - np.tri(n, k=-1)
    a[:, -1:] = 1
    return a


def cyclic_shift(n: int) -> np.ndarray:
    """Every step needs a row swap, and the QR algorithm's usual shifts make no progress on it."""
    return np.roll(np.eye(n), 1, axis=0)


def jordan(n: int) -> np.ndarray:
    """One eigenvalue, and one eigenvector."""
    return np.eye(n) + np.eye(n, k=1)
