"""The disk cache of kernels: one checksummed object file for each kernel, signature and target.

Numba's own cache has an index that processes race to update, misses changes to callees in other
files, and cannot be read without importing the compiler. Here a damaged or partly written file
fails its checksum, and the kernel is compiled again.
"""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
lazy from platformdirs import user_cache_path

from fastvec.kernels.compiler.target import CPU_FEATURES, CPU_NAME, TRIPLE

_IMPORT = re.compile(r"from (fastvec[\w.]*) import (\([^)]*|.*)")
_IMPORT_ROOT = Path(__file__).parents[3]
_DIGEST_LENGTH = 16
_SETTINGS = {
    name: value
    for name, value in sorted(os.environ.items())
    if name.startswith("NUMBA_") and not name.endswith(("CACHE_DIR", "NUM_THREADS", "DISABLE_JIT"))
}
_PLATFORM = TRIPLE, CPU_NAME, CPU_FEATURES, sys.version, llvmlite.__version__, np.__version__


class KernelCache:
    """The entries of one kernel. Without a source file or a writable directory it stays empty."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._source_digest = function, ""
        self._source = Path(function.__code__.co_filename)
        self._prefix = re.sub(r"[<>]", "", f"{self._source.stem}.{function.__qualname__}")
        # Hashed at import, because an upgrade may replace the files before the first call.
        with suppress(OSError):
            self._source_digest = _compute_source_digest(str(self._source))

    def compute_name(self, signature: object) -> str:
        """Return the name of the entry for these argument types, which is also its symbol."""
        closure = [cell.cell_contents for cell in self._function.__closure__ or ()]
        key = signature, closure, self._function.__code__.co_firstlineno, _SETTINGS, _PLATFORM
        return f"{self._prefix}-{self._source_digest or id(self)}-{_compute_digest(key)}"

    def load(self, name: str) -> bytes | None:
        """Return the object code of an entry, or None if it is absent or damaged."""
        for directory in self._list_directories():
            with suppress(OSError):
                content = (directory / f"{name}.nbc").read_bytes()
                checksum, object_code = content[:_DIGEST_LENGTH], content[_DIGEST_LENGTH:]
                if checksum == _compute_digest(object_code).encode():
                    return object_code
        return None

    def save(self, name: str, object_code: bytes) -> None:
        """Write an entry to the first writable directory, and delete those of older sources."""
        for directory in self._list_directories():
            with suppress(OSError):
                directory.mkdir(parents=True, exist_ok=True)
                content = _compute_digest(object_code).encode() + object_code
                (directory / f"{name}.nbc").write_bytes(content)
                for entry in directory.glob(f"{self._prefix}-*.nbc"):
                    if self._source_digest not in entry.name:
                        entry.unlink(missing_ok=True)
                return

    def _list_directories(self) -> Iterator[Path]:
        if not self._source_digest:
            return
        # Several installations may share a cache directory.
        subdirectory = f"{self._source.parent.name}-{_compute_digest(str(self._source.parent))}"
        root = os.environ.get("NUMBA_CACHE_DIR")
        yield Path(root, subdirectory) if root else self._source.parent / "__pycache__"
        yield user_cache_path("fastvec") / "kernels" / subdirectory


def _compute_digest(content: object) -> str:
    data = content if isinstance(content, bytes) else repr(content).encode()
    return hashlib.sha256(data).hexdigest()[:_DIGEST_LENGTH]


@cache
def _scan_module(path: str) -> tuple[str, list[str]]:
    """Return the digest of a source file, and the files of the fastvec modules that it imports."""
    source, imported = Path(path).read_bytes(), []
    for module, names in _IMPORT.findall(source.decode()):
        base = os.path.join(_IMPORT_ROOT, *module.split("."))
        if os.path.isdir(base):
            imported += [os.path.join(base, f"{name}.py") for name in re.findall(r"\w+", names)]
        else:
            imported.append(f"{base}.py")
    return _compute_digest(source), list(filter(os.path.exists, imported))


@cache
def _compute_source_digest(source: str) -> str:
    """Hash a module with its transitive imports."""
    paths = [source]
    for path in paths:
        paths += [imported for imported in _scan_module(path)[1] if imported not in paths]
    return _compute_digest([_scan_module(path)[0] for path in paths])
