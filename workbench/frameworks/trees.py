"""Arrays nested in containers, as a model's parameters are: tuples, lists, dicts, pytrees and sparse matrices."""

import copy
import numbers
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from workbench.frameworks.base import Node
from workbench.frameworks.libraries import FRAMEWORKS, adapter, as_numpy, kind_of


class Tree:
    """The nesting of a value, apart from its leaves."""

    def __init__(self, x: Any, name: str = "", *, open_sparse: bool = True) -> None:
        """With `open_sparse`, a sparse matrix's leaf is its stored entries. Without, it is the matrix itself."""
        node = _node_of(x)
        self._node = None if node and node.stored and not open_sparse else node
        self._kind = type(x).__name__
        self.is_plain = node is None or (isinstance(x, (tuple, list, dict)) and not node.stored)
        """Whether it is a leaf or one of Python's own containers."""
        pairs = self._node.children.items() if self._node else ()
        self._branches = [Tree(child, name + label, open_sparse=open_sparse) for label, child in pairs]
        self.leaves: list[tuple[str, Any]] = (
            [leaf for branch in self._branches for leaf in branch.leaves] if self._node else [(name, x)]
        )
        """Each with its path, written as Python would index it."""

    def rebuilt(self, values: Iterator[Any]) -> Any:
        """Returns the values, nested as the leaves were."""
        return self._node.rebuild([branch.rebuilt(values) for branch in self._branches]) if self._node else next(values)

    def matching(self, x: Any) -> list[Any]:
        """Returns the leaves of x, which is nested alike, or raises ValueError. None may stand for a branch."""
        if self._node is None or x is None:
            return [x] * len(self.leaves)
        if self._node.stored:
            return [self._node.stored(as_numpy(x))]
        other = _node_of(tuple(x) if isinstance(x, list) or (isinstance(x, np.ndarray) and x.ndim) else x)
        labels = list(self._node.children)
        if (
            other is None
            or len(other.children) != len(labels)
            or (isinstance(x, dict) and set(other.children) != set(labels))
        ):
            raise ValueError(
                f"it returned a {type(x).__name__} for a {self._kind} of {len(labels)}, whose nesting differs"
            )
        by_label = set(other.children) == set(labels)
        children = [other.children[label] for label in labels] if by_label else other.children.values()
        return [leaf for branch, child in zip(self._branches, children, strict=True) for leaf in branch.matching(child)]


def leaves_of(x: Any) -> list[Any]:
    """Returns the leaves alone, which is quicker than a `Tree`. A sparse matrix is one."""
    if type(x) is tuple:
        return [leaf for item in x for leaf in leaves_of(item)]
    node = _node_of(x)
    return [x] if node is None or node.stored else leaves_of(tuple(node.children.values()))


def _node_of(x: Any) -> Node | None:
    """Returns None for a leaf. A list of numbers is one, since it stands for an array."""
    if x is None or isinstance(x, (np.ndarray, numbers.Number, str)):
        return None
    if hasattr(x, "tocoo"):
        return _scipy_sparse(x)
    if isinstance(x, dict):
        return Node({f"[{key!r}]": item for key, item in x.items()}, lambda items: _dict_like(x, items))
    if isinstance(x, tuple) or (isinstance(x, list) and not _is_numbers(x)):
        rebuild = (lambda items: type(x)(*items)) if hasattr(x, "_fields") else type(x)
        return Node({f"[{place}]": item for place, item in enumerate(x)}, rebuild)
    # A user's own class may be registered with any framework that has been imported.
    for name in [kind] if (kind := kind_of(x)) in FRAMEWORKS else FRAMEWORKS:
        if name in sys.modules and not isinstance(x, list) and (node := adapter(name).node_of(x)):
            return node
    return None


def _is_numbers(x: Any) -> bool:
    return all(map(_is_numbers, x)) if isinstance(x, list) else isinstance(x, numbers.Number)


def _dict_like(like: dict, items: list[Any]) -> dict:
    rebuilt = copy.copy(like)
    for key, item in zip(like, items, strict=True):
        rebuilt[key] = item
    return rebuilt


def _scipy_sparse(x: Any) -> Node:
    entries = x.tocoo(copy=True)
    entries.sum_duplicates()

    def rebuild(items: list[Any]) -> Any:
        rebuilt = type(entries)((items[0], entries.coords), x.shape, copy=True)
        return rebuilt.tobsr(x.blocksize) if x.format == "bsr" else rebuilt.asformat(x.format)

    return Node({"": entries.data}, rebuild, lambda dense: dense[entries.coords] if dense.shape == x.shape else dense)
