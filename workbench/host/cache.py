"""Compiled kernels on disk, found by the hash of all that went into them.

Files appear by atomic rename and are never changed, so concurrent processes need no lock: at worst two
of them compile the same kernel.
"""

import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.core.errors import BackendUnavailable
from workbench.core.resources import cache_folder, digest, folder_digest
from workbench.host.atomic import write_atomically
from workbench.host.cores import usable_cores
from workbench.host.kernel import Kernel

Progress = Callable[[Iterable[Any], int], Iterable[Any]]
"""Wraps an iterable of known length, as tqdm does."""


@dataclass(frozen=True)
class Compiled:
    path: Path
    details: dict[str, Any]
    """What the compiler needs to find the kernel in that file."""


class Compiler(ABC):
    suffix: str
    kernels_per_unit: int
    """Sharing a unit saves start-up and parsing; small units spread better over the cores."""

    def __init__(self, sources: Path, identity: Iterable[str]) -> None:
        self.sources = sources
        self.source_digest = folder_digest(sources)
        self._identity = digest([self.source_digest, *identity])
        self.folder = cache_folder()

    def extend_identity(self, parts: Iterable[str]) -> None:
        self._identity = digest([self._identity, *parts])

    @abstractmethod
    def compile_unit(self, kernels: Sequence[Kernel]) -> tuple[bytes, list[dict[str, Any]]]:
        """The binary for kernels of one file, and the details of each."""

    def get(self, kernel: Kernel) -> Compiled:
        return self._find(kernel) or self._build([kernel])[0]

    def get_or_make(self, key: Kernel, make: Callable[[], tuple[bytes, dict[str, Any]]]) -> Compiled:
        """For source that is not in the compiler's folder. `key` must hold its digest."""
        if found := self._find(key):
            return found
        binary, details = make()
        return self._store([key], binary, [details])[0]

    def prepare(self, kernels: Iterable[Kernel], progress: Progress | None = None) -> None:
        """Compiles those that are not in the cache yet, on every core."""
        groups = defaultdict(list)
        for kernel in sorted(set(kernels)):
            if not self._find(kernel):
                groups[kernel.includes].append(kernel)
        size = self.kernels_per_unit
        units = [group[first : first + size] for group in groups.values() for first in range(0, len(group), size)]
        if not units:
            return
        pool = ThreadPoolExecutor(usable_cores())
        try:
            built = pool.map(self._build, units)
            for _ in progress(built, len(units)) if progress else built:
                pass
        finally:
            pool.shutdown(cancel_futures=True)

    def _index(self, kernel: Kernel) -> Path:
        return self.folder / f"{digest([self._identity, *kernel])}.json"

    def _find(self, kernel: Kernel) -> Compiled | None:
        try:
            entry = json.loads(self._index(kernel).read_bytes())
            path = self.folder / entry["binary"]
            # Loading a binary that was cut short would end the process.
            return Compiled(path, entry["details"]) if path.stat().st_size == entry["size"] else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def _build(self, kernels: Sequence[Kernel]) -> list[Compiled]:
        return self._store(kernels, *self.compile_unit(kernels))

    def _store(self, kernels: Sequence[Kernel], binary: bytes, details: list[dict[str, Any]]) -> list[Compiled]:
        path = self.folder / f"{digest([binary])}{self.suffix}"
        self._write(path, binary)
        for kernel, detail in zip(kernels, details, strict=True):
            entry = {"binary": path.name, "size": len(binary), "details": detail}
            self._write(self._index(kernel), json.dumps(entry).encode())
        return [Compiled(path, detail) for detail in details]

    def _write(self, path: Path, data: bytes) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data)
        except OSError as error:
            raise BackendUnavailable(
                f"cannot write compiled kernels to {self.folder} ({error.strerror}); "
                "set WORKBENCH_CACHE to a writable folder"
            ) from error
