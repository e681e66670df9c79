"""Support for the kernels: compilation, a thread pool, and SIMD intrinsics.

numba vectorizes a loop over about 50 floats poorly. A ``Row`` is a vector of float32 whose width is
fixed at compile time. It supports ``+``, ``-`` and ``*``, and is summed in the same order on every processor.
The ``width`` argument of an intrinsic is a tuple from ``get_static_width``.
"""

import math
import operator
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import batched
from pathlib import Path
from typing import Any

import joblib
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable
from threadpoolctl import ThreadpoolController

from sociolab._files import get_cache_directory, hash_file, hash_json, is_writable

LANES = 8
CACHE_LINE_BYTES = 64
FLOAT_BYTES = 4
_FLOAT = ir.FloatType()
_INT = ir.IntType(32)

intrinsic: Any = numba.extending.intrinsic
_COMPILER_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _find_cache_directory() -> str:
    """Return a writable directory for compiled code, or an empty string if there is none.

    numba invalidates a function only when its own file changes, not when an intrinsic or a function that it
    inlines does. The directory is therefore named after the source of every module in this package.
    """
    package = Path(__file__).parent
    sources = sorted(package.glob("*.py"))
    name = "numba-" + hash_json([hash_file(path) for path in sources])[:16]
    preferred_root = Path(os.environ.get("NUMBA_CACHE_DIR") or package / "__pycache__")
    for root in (preferred_root, get_cache_directory()):
        if is_writable(root / name):
            return str(root / name)
    return ""


def kernel(function: Callable[..., Any]) -> Any:
    """Compile ``function`` without the GIL, and cache the machine code if a directory is writable."""
    config: Any = numba.config
    previous_directory = config.CACHE_DIR
    config.CACHE_DIR = _find_cache_directory()
    try:
        return numba.njit(function, cache=bool(config.CACHE_DIR), **_COMPILER_OPTIONS)
    finally:
        config.CACHE_DIR = previous_directory


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It needs no Python entry point, which is slow to compile."""
    options: dict[str, Any] = _COMPILER_OPTIONS | {"no_cpython_wrapper": True}
    return numba.njit(function, **options)


class ThreadPool(ThreadPoolExecutor):
    """A pool of ``n_jobs`` threads, for kernels of the form ``f(part, parts, *arguments)``."""

    def __init__(self, n_jobs: int) -> None:
        self.parts = joblib.effective_n_jobs(n_jobs)
        super().__init__(self.parts)

    def run(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Run every part of ``function``, part 0 on the calling thread, and return the results in order."""
        futures = [self.submit(function, part, self.parts, *arguments) for part in range(1, self.parts)]
        first_result = function(0, self.parts, *arguments)
        return [first_result, *(future.result() for future in futures)]


def limit_blas_threads() -> Any:
    """Return a context in which BLAS has one thread, so that results do not depend on the core count."""
    return _get_thread_controller().limit(limits=1)


@cache
def _get_thread_controller() -> ThreadpoolController:
    """Scan the loaded libraries once; ``threadpool_limits`` does so on every call, for milliseconds."""
    return ThreadpoolController()


def allocate_aligned(count: int, width: int) -> np.ndarray:
    """Return float32 zeros that start on a cache line, with ``width`` rounded up to whole ``LANES``."""
    width += -width % LANES
    memory = np.zeros(count * width + CACHE_LINE_BYTES // FLOAT_BYTES, np.float32)
    start = -memory.ctypes.data % CACHE_LINE_BYTES // FLOAT_BYTES
    return memory[start : start + count * width].reshape(count, width)


def get_static_width(matrix: np.ndarray) -> tuple[int, ...]:
    """Return a tuple with an element for each ``LANES`` columns. numba knows its length at compile time."""
    return (0,) * (matrix.shape[-1] // LANES)


class Row(types.Type):
    """The numba type of ``width`` float32 values, in chunks: LLVM scalarizes a vector of 24 or 144."""

    def __init__(self, width: int) -> None:
        self.width = width
        chunk_size = math.gcd(width, 2 * LANES)
        self.chunks = ir.ArrayType(ir.VectorType(_FLOAT, chunk_size), width // chunk_size)
        super().__init__(f"Row{width}")


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, row.chunks)


def _get_row_pointer(context: Any, builder: Any, signature: Any, arguments: Any, row: Row) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    start = builder.gep(matrix.data, [builder.mul(index, index.type(row.width))])
    return builder.bitcast(start, row.chunks.as_pointer())


def _select_lanes(builder: Any, vector: Any, indices: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(indices))(list(indices)))


@intrinsic
def load(_: Any, matrix: Any, index: Any, width: Any) -> Any:
    """Return row ``index`` of a C-ordered float32 matrix."""
    row = Row(LANES * len(width))

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_row_pointer(context, builder, signature, arguments, row), align=4)

    return row(matrix, index, width), generate_code


@intrinsic
def store(_: Any, matrix: Any, index: Any, row: Any) -> Any:
    """Write ``row`` to row ``index`` of a C-ordered float32 matrix."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_row_pointer(context, builder, signature, arguments, row), align=4)

    return types.void(matrix, index, row), generate_code


@intrinsic
def transpose(_: Any, source: Any, target: Any, width: Any) -> Any:
    """Write the transpose of a C-ordered square matrix to ``target``, in blocks of ``LANES`` rows."""
    vector = ir.VectorType(_FLOAT, LANES)
    masks = [ir.VectorType(_INT, LANES)(mask) for mask in np.arange(2 * LANES).reshape(-1, 2).T.tolist()]

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def get_pointers(argument: int, block_row: int, block_column: int) -> list:
            matrix = context.make_array(signature.args[argument])(context, builder, arguments[argument])
            start = builder.bitcast(matrix.data, vector.as_pointer())
            rows = range(block_row * LANES, (block_row + 1) * LANES)
            return [builder.gep(start, [_INT(row * len(width) + block_column)]) for row in rows]

        for i, j in np.ndindex(len(width), len(width)):
            rows = [builder.load(pointer, align=4) for pointer in get_pointers(0, i, j)]
            for _ in range(3):  # Each round separates the even lanes from the odd ones.
                rows = [
                    builder.shuffle_vector(*pair, mask)
                    for mask in masks
                    for pair in batched(rows, 2, strict=True)
                ]
            for row, pointer in zip(rows, get_pointers(1, j, i), strict=True):
                builder.store(row, pointer, align=4)

    return types.void(source, target, width), generate_code


@intrinsic
def zeros(_: Any, width: Any) -> Any:
    """Return a row of zeros."""
    row = Row(LANES * len(width))
    return row(width), lambda *_: row.chunks(None)


@intrinsic
def prefetch(_: Any, matrix: Any, index: Any, width: Any) -> Any:
    """Prefetch row ``index`` of ``matrix`` into the CPU cache."""
    row = Row(LANES * len(width))

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.bitcast(
            _get_row_pointer(context, builder, signature, arguments, row), cgutils.voidptr_t
        )
        function_type = ir.FunctionType(ir.VoidType(), [start.type, _INT, _INT, _INT])
        hint = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for offset in range(0, FLOAT_BYTES * row.width, CACHE_LINE_BYTES):
            builder.call(hint, [builder.gep(start, [_INT(offset)]), _INT(0), _INT(3), _INT(1)])

    return types.void(matrix, index, width), generate_code


@intrinsic
def count_trailing_zeros(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of the integer ``bits``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return bits(bits), generate_code


def _define_reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """Return an intrinsic that reduces a row to one value by ``combine``, in a fixed tree order."""

    @intrinsic
    def reduce(_: Any, row: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def combine_all(parts: list) -> Any:
                while len(parts) > 1:
                    parts = [*parts[2:], combine(builder, parts[0], parts[1])]
                return parts[0]

            result = combine_all(cgutils.unpack_tuple(builder, arguments[0]))
            while size := result.type.count // 2:
                halves = [_select_lanes(builder, result, range(start, start + size)) for start in (0, size)]
                result = combine_all(halves)
            return builder.extract_element(result, _INT(0))

        return types.float32(row), generate_code

    return reduce


reduce_sum = _define_reduction(lambda builder, a, b: builder.fadd(a, b))
reduce_max = _define_reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _define_operator(operation: Any, instruction: str) -> None:
    """Define ``row (operation) row`` and ``row (operation) number``."""

    @type_callable(operation)
    def get_result_type(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Row) else None

    @lower_builtin(operation, Row, types.Any)
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left = cgutils.unpack_tuple(builder, arguments[0])
        if isinstance(signature.args[1], Row):
            right = cgutils.unpack_tuple(builder, arguments[1])
        else:
            number = context.cast(builder, arguments[1], signature.args[1], types.float32)
            vector = builder.insert_element(left[0], number, _INT(0))
            right = [_select_lanes(builder, vector, [0] * vector.type.count)] * len(left)
        emit = partial(getattr(builder, instruction), flags=["contract"])
        return cgutils.pack_array(builder, list(map(emit, left, right, strict=True)))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


@numba.njit(inline="always")
def multiply_sparse_row(matrix: tuple, row: int, dense: np.ndarray, width: tuple, ahead: int = 0) -> Any:
    """Return one row of ``matrix @ dense``, for a sparse matrix given as its CSR arrays.

    If ``dense`` exceeds the CPU cache, set ``ahead`` to prefetch its rows that many entries in advance.
    """
    starts, columns, weights = matrix
    result = zeros(width)
    for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):  # Unsigned: no wraparound check.
        if ahead:
            prefetch(dense, columns[min(entry + np.uint64(ahead), np.uint64(len(columns) - 1))], width)
        result = result + load(dense, columns[entry], width) * weights[entry]
    return result


def get_csr_arrays(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ``indptr``, ``indices`` and ``data`` in the dtypes that the kernels are compiled for."""
    return (
        np.asarray(matrix.indptr, np.int32),
        np.asarray(matrix.indices, np.int32),
        np.asarray(matrix.data, np.float32),
    )
