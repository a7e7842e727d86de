"""The largest eigenpairs of a symmetric matrix that has no negative eigenvalues."""

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

# Above this size a full solution takes seconds, and SciPy's needs a third of NumPy's memory.
_LARGE_MATRIX = 1000
_SPARE_VECTORS = 8
# Of the largest eigenvalue: about what a full solution leaves.
_RESIDUAL = 1e-14
_LARGEST_BASIS, _GROWTH_BETWEEN_TESTS = 1 / 4, 1.3

Eigenpairs = tuple[np.ndarray, np.ndarray]  # the values, falling, and their vectors as columns


def largest_eigenpairs(matrix: np.ndarray, most: int | None) -> Eigenpairs:
    """The `most` largest, or all. A large `matrix` is overwritten."""
    size = len(matrix)
    if size <= _LARGE_MATRIX:
        return _falling(np.linalg.eigh(matrix), most)
    if most and (found := _by_block_krylov(matrix, most)):
        return found
    threads = min((pool["num_threads"] for pool in threadpool_info()), default=1)
    from scipy.linalg import eigh

    subset = (max(size - most, 0), size - 1) if most else None
    # SciPy brings its own BLAS, which has not heard of the limit on NumPy's.
    with threadpool_limits(threads):
        return _falling(eigh(matrix.T, subset_by_index=subset, overwrite_a=True), most)


def _by_block_krylov(matrix: np.ndarray, count: int) -> Eigenpairs | None:
    """Rayleigh-Ritz in the span of B, AB, A^2 B, ... None if that takes too many vectors.

    ARPACK starts from one vector, and so can miss one of a travelling wave's equal eigenvalues.
    """
    size, width, tested = len(matrix), count + _SPARE_VECTORS, 0
    basis, images = (np.empty((int(_LARGEST_BASIS * size), size)) for _ in range(2))
    block = np.random.default_rng(0).normal(size=(width, size))
    for end in range(width, len(basis) + 1, width) if 3 * width <= len(basis) else ():
        earlier = basis[: end - width]
        for _ in range(2):  # once is not enough where little is new
            block = np.linalg.qr((block - block @ earlier.T @ earlier).T)[0].T
        basis[end - width : end] = block
        images[end - width : end] = block = block @ matrix
        if end >= _GROWTH_BETWEEN_TESTS * tested or end + width > len(basis):
            values, weights = _falling(np.linalg.eigh(basis[:end] @ images[:end].T), count)
            vectors, tested = basis[:end].T @ weights, end
            residuals = np.linalg.norm(images[:end].T @ weights - vectors * values, axis=0)
            if residuals.max() <= _RESIDUAL * values[0]:
                return values, vectors
    return None


def _falling(rising: Eigenpairs, most: int | None) -> Eigenpairs:
    return rising[0][::-1][:most], rising[1][:, ::-1][:, :most]
