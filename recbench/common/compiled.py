"""How kernels are compiled.

Each kernel states its argument types, so it compiles when its module is imported and never while
a fit is on the clock. Kernels release the GIL and get their parallelism from Dask's threads:
Numba's own `parallel=True` aborts the process when several threads call it.

Starting Numba takes half a second, even when every kernel is in its cache. A command that may
call none starts with `defer_kernels`, and calls `load_kernels` before it times anything.
"""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from types import CodeType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

INT, FLOAT, FLOAT32, BOOL = "int64", "float64", "float32", "boolean"

# Reordered sums vectorise. The flags that assume away NaN and infinity stay off.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

_LOCK = Lock()
_deferred: "list[_Deferred] | None" = None  # None while kernels load at import
_unregistered: list[Callable[..., Any]] = []  # `jitable` functions that Numba has yet to hear of


@dataclass(frozen=True)
class _Array:
    dtype: str
    dimensions: int
    readonly: bool


def reads(dtype: str, dimensions: int = 1) -> Any:
    """For `kernel`: the type of a C-contiguous array that it only reads."""
    return _Array(dtype, dimensions, readonly=True)


def writes(dtype: str, dimensions: int = 1) -> Any:
    """For `kernel`: the type of a C-contiguous array that it changes."""
    return _Array(dtype, dimensions, readonly=False)


def kernel(*arguments: Any, exact: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function for these argument types; `exact` keeps IEEE order of operations."""
    options = _OPTIONS | {"nogil": True, "fastmath": False if exact else _FAST_MATH}

    def compiled(function: Callable[..., Any]) -> Any:
        numba, signatures = _numba(), [tuple(map(_numba_type, arguments))]
        # Numba checks only the kernel's own file, but it names the cached code after the function.
        function.__qualname__ = f"{function.__name__}-{_inlined_digest(function)}"
        try:
            return numba.njit(signatures, cache=True, **options)(function)
        except (RuntimeError, OSError):
            # No folder can hold the compiled code: a read-only install or a full disk.
            return numba.njit(signatures, **options)(function)

    return lambda function: _now_or_later(compiled, function)


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It is compiled into them, and cached with them."""
    # It allocates nothing, so it can do without reference counts on the arrays that it is given.
    options = _OPTIONS | {"fastmath": _FAST_MATH, "_nrt": False, "no_cpython_wrapper": True}
    # A call that stayed would reach one copy of the helper just after compiling, and another from
    # the cache. Their sums are reordered differently, so a first run would round unlike the rest.
    options["forceinline"] = True
    return _now_or_later(lambda plain: _numba().njit(**options)(plain), function)


def jitable(function: F) -> F:
    """A plain function that kernels may call too."""
    with _LOCK:
        _unregistered.append(function)
    return function


def defer_kernels() -> None:
    """From now on, a kernel that is imported loads when it is first called."""
    global _deferred
    with _LOCK:
        _deferred = _deferred or []


def load_kernels() -> None:
    """Load every deferred kernel, and go back to loading them at import."""
    global _deferred
    with _LOCK:
        waiting, _deferred = _deferred or [], None
    for one in waiting:
        one.load()


class _Deferred:
    """Stands for a compiled function, both to Python and to the kernels that call it."""

    def __init__(self, compiler: Callable[[Any], Any], function: Callable[..., Any]) -> None:
        self._compiler, self.__wrapped__, self._compiled = compiler, function, None

    def load(self) -> Any:
        if self._compiled is None:
            # Numba's own lock, which it holds when it asks for a helper. A second could deadlock.
            from numba.core.compiler_lock import global_compiler_lock

            with global_compiler_lock:
                self._compiled = self._compiled or self._compiler(self.__wrapped__)
        return self._compiled

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.load()(*arguments, **named)

    def __reduce__(self) -> Any:
        return self.load().__reduce__()

    @property
    def _numba_type_(self) -> Any:
        return self.load()._numba_type_


def _now_or_later(compiler: Callable[[Any], Any], function: Callable[..., Any]) -> Any:
    with _LOCK:
        if _deferred is not None:
            _deferred.append(later := _Deferred(compiler, function))
            return later
    return compiler(function)


def _inlined_digest(kernel: Any) -> str:
    """A hash of all that Numba compiles into a kernel, besides the code of other packages.

    That is the value of each constant and the file of each function or class that the kernel uses,
    however indirectly, and this file, which holds the compiler's options.
    """
    package = kernel.__module__.partition(".")[0]
    found, waiting, constants = {kernel}, [kernel], list[str]()
    while waiting:
        function = waiting.pop()
        for value in _used(function.__globals__, sorted(set(_names(function.__code__))), package):
            if not callable(value):
                constants.append(repr(value.tolist() if hasattr(value, "tolist") else value))
                continue
            plain = inspect.unwrap(value)
            is_own = str(getattr(plain, "__module__", "")).partition(".")[0] == package
            if is_own and plain not in found:
                found.add(plain)
                waiting += [plain] if inspect.isfunction(plain) else []
    files = [Path(file) for file in sorted({__file__, *map(inspect.getfile, found)})]
    sources = [file.read_bytes() for file in files if file.is_file()]
    return hashlib.sha256(repr((sources, constants)).encode()).hexdigest()[:16]


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that this code names, in its inner functions too."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _used(namespace: dict[str, Any], names: list[str], package: str) -> Iterator[Any]:
    """What these names stand for in a module, and in the package's modules that it holds."""
    for value in (namespace[name] for name in names if name in namespace):
        if not inspect.ismodule(value):
            yield value
        elif value.__name__.partition(".")[0] == package:
            yield from _used(vars(value), names, package)


def _numba() -> Any:
    import numba
    from numba.extending import register_jitable

    with _LOCK:
        while _unregistered:
            register_jitable(_unregistered.pop())
    return numba


def _numba_type(argument: Any) -> Any:
    from numba import types

    if isinstance(argument, _Array):
        element = getattr(types, argument.dtype)
        return types.Array(element, argument.dimensions, "C", readonly=argument.readonly)
    return getattr(types, argument) if isinstance(argument, str) else argument
