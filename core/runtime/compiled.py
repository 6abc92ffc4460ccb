"""Compiles inner loops with Numba, once for each installation.

A kernel is compiled or loaded when its module is imported, so no alert or question ever waits for
the compiler. That adds to the first start, so kernels are plain loops over arrays that the caller
owns. They allocate nothing, and check no index unless NUMBA_BOUNDSCHECK=1 is set.

The cache follows the source of a kernel's own folder. So a kernel may use the constants and the
kernels of that folder only, and takes all else as arguments.
"""

import hashlib
import inspect
import os
import pickle
import pkgutil
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import lower_cast
from numpy.typing import DTypeLike, NDArray

from forewarn.core.runtime.places import cache_home

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

CACHE_LINE = 64

_filling: list[str] = []
_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"arcp", "contract", "nsz", "reassoc"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def array_of(dtype: DTypeLike, dimensions: int = 1, readonly: bool = False) -> object:
    """Goes in `Annotated`, to tell `kernel` the type of a contiguous array."""
    element = numba.from_dtype(np.dtype(dtype))
    return numba.types.Array(element, dimensions, "C", readonly=readonly)


def record_of(dtype: np.dtype[np.void]) -> object:
    """The same for one element of a structured array. It is passed as a single pointer, so a
    kernel that calls others keeps its state in records."""
    return numba.from_dtype(dtype)


@lower_cast(numba.types.NestedArray, numba.types.Array)  # type: ignore[untyped-decorator]
def _as_array(context: Any, builder: Any, given: Any, wanted: Any, field: Any) -> Any:
    """Lets a record's field be passed as an array. Numba holds both alike, but has no such cast."""
    return field


def aligned_zeros(count: int, dtype: np.dtype[np.void]) -> NDArray[np.void]:
    """Starts on a cache line, which numpy does not promise."""
    memory = np.zeros(count * dtype.itemsize + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + count * dtype.itemsize].view(dtype)


def whole_lines(fields: list[tuple[Any, ...]]) -> np.dtype[np.void]:
    """A structured type that ends on a cache line, so that the next in a row starts on one."""
    plain = np.dtype(fields, align=True)
    return np.dtype([*fields, ("padding", "u1", (CACHE_LINE - plain.itemsize % CACHE_LINE,))], True)


Bytes = Annotated[bytes, numba.typeof(b"")]
ByteArray = Annotated[bytearray, numba.typeof(bytearray())]
Floats = Annotated[NDArray[np.float32], array_of(np.float32)]
FloatTable = Annotated[NDArray[np.float32], array_of(np.float32, 2)]
Doubles = Annotated[NDArray[np.float64], array_of(np.float64)]
DoubleTable = Annotated[NDArray[np.float64], array_of(np.float64, 2)]
Ints = Annotated[NDArray[np.int64], array_of(np.int64)]
IntTable = Annotated[NDArray[np.int64], array_of(np.int64, 2)]


def kernel(function: Function, nogil: bool = False) -> Function:
    """Compiles a function for the types that its parameters are annotated with."""
    annotations = [one.annotation for one in inspect.signature(function).parameters.values()]
    types = tuple(_SCALARS.get(one) or one.__metadata__[0] for one in annotations)
    package = function.__module__.rpartition(".")[0]
    folder = _cache_folder(Path(inspect.getfile(function)).parent, package)
    options = {**_OPTIONS, "nogil": nogil}
    if folder is not None:
        numba.config.CACHE_DIR = str(folder)
        try:
            return cast(Function, numba.njit(types, cache=True, **options)(function))
        except (OSError, EOFError, pickle.UnpicklingError):
            # A full disk, or a file that a power cut left short, must not keep the agent down.
            shutil.rmtree(folder, ignore_errors=True)
    return cast(Function, numba.njit(types, **options)(function))


def threaded_kernel(function: Function) -> Function:
    """Releases the GIL. No other kernel does, as getting it back can take 5 ms."""
    return kernel(function, nogil=True)


def bound(compiled: Callable[..., Result], *arrays: NDArray[Any]) -> Callable[..., Result]:
    """A kernel with all its arrays fixed. They come first, and their types are checked here once:
    at each call that would take longer than a small kernel runs."""
    dispatcher: Any = compiled
    (types,) = dispatcher.signatures
    wanted = [one for one in types if isinstance(one, numba.types.Array)]
    if (given := list(map(numba.typeof, arrays))) != wanted:
        raise TypeError(f"{compiled.__name__} takes {wanted}, not {given}")
    return partial(dispatcher.get_overload(types), *arrays)


@cache
def _cache_folder(sources: Path, package: str) -> Path | None:
    """Named after all the sources, as Numba notices changes to a kernel's own file only. And after
    their place and the versions, as it takes nothing from another installation, Numba or Python."""
    files = [Path(__file__), *sorted(sources.glob("*.py"))]
    built_by = bytes(sources) + f"{numba.__version__} {sys.implementation.cache_tag}".encode()
    digest = hashlib.sha256(built_by + b"".join(map(Path.read_bytes, files))).hexdigest()[:16]
    folder = cache_home() / f"{sources.name}-{digest}"
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # What is cached is run, so root must not take it from the user whose HOME sudo has kept.
        if folder.stat().st_uid == os.geteuid() and os.access(folder, os.W_OK):
            if not any(folder.iterdir()):
                _explain_wait("This takes some seconds, the first time only.")
                _fill_cache(package)
            return folder
    _explain_wait("Every start will, until XDG_CACHE_HOME names a folder that is this user's own.")
    return None


def _fill_cache(package: str) -> None:
    """In a child, as a process that has compiled holds 50 MB more for as long as it lives."""
    if _filling:
        _filling.append(package)
    elif package:
        code = f"import {__name__}; {__name__}.{_import_whole.__name__}({package!r})"
        with suppress(OSError):  # Then this process compiles, and fills the cache itself.
            subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, check=False)


def _import_whole(first: str) -> None:
    _filling.append(first)
    for package in _filling:  # It grows, as imports lead to other packages with kernels.
        for module in pkgutil.iter_modules(import_module(package).__path__):
            import_module(f"{package}.{module.name}")


@cache
def _explain_wait(outlook: str) -> None:
    """Once, and only to a person: a service's stderr holds nothing but JSON lines."""
    if sys.stderr.isatty():
        print(f"Compiling the predictor. {outlook}", file=sys.stderr)
