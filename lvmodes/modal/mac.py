"""The modal assurance criterion and the measures built on it, from inner products of modes."""

import numpy as np

REDUNDANT_MAC = 0.2  # two modes are independent when 1 - MAC > 0.8
# Directions weaker than this, in a set of unit modes, are float32 rounding.
_RANK_TOLERANCE = 1e-12


def mac_matrix(products: np.ndarray, cosine: bool = False) -> np.ndarray:
    """MAC_ij = (a_i . a_j)^2 / (|a_i|^2 |a_j|^2), or its root. A zero vector scores 0."""
    squares = np.outer(products.diagonal(), products.diagonal())
    mac = np.divide(products**2, squares, out=np.zeros_like(squares), where=squares > 0).clip(max=1)
    return np.sqrt(mac) if cosine else mac


def orthogonality(mac: np.ndarray) -> float:
    """O = 1 - |MAC - I|_F / sqrt(r (r - 1)), and 1 for a single mode."""
    pairs = off_diagonal(mac)
    return float(1 - np.sqrt(np.mean(pairs**2))) if len(pairs) else 1.0


def off_diagonal(mac: np.ndarray) -> np.ndarray:
    return mac[np.triu_indices(len(mac), 1)]


def redundant_pairs(mac: np.ndarray) -> list[tuple[int, int]]:
    """The pairs i < j that are not independent, the most alike first."""
    pairs = np.argwhere(np.triu(mac, 1) >= REDUNDANT_MAC).tolist()
    return sorted(((i, j) for i, j in pairs), key=lambda pair: -mac[pair])


def subspace_angles(products: np.ndarray, first: int) -> np.ndarray:
    """Principal angles in degrees, rising, between the `first` modes and the remaining ones."""
    a, b = slice(None, first), slice(first, None)
    overlap = (
        _orthonormalising(products[a, a]).T @ products[a, b] @ _orthonormalising(products[b, b])
    )
    return np.degrees(np.arccos(np.linalg.svd(overlap, compute_uv=False).clip(max=1)))


def _orthonormalising(products: np.ndarray) -> np.ndarray:
    """The combinations of a set of modes that form an orthonormal basis of their span."""
    values, vectors = np.linalg.eigh(products)
    kept = values > _RANK_TOLERANCE * values.max(initial=0)
    return vectors[:, kept] / np.sqrt(values[kept])
