"""Winograd's method: a convolution is a product of polynomials, and so of their values."""

from __future__ import annotations

import numpy as np

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
"""With infinity, where the polynomials are evaluated. These lose the least precision."""


def powers(points: int, coefficients: int) -> np.ndarray:
    """(points, coefficients): takes a polynomial to its values at up to eight points."""
    finite = np.vander(_POINTS[: points - 1], coefficients, increasing=True)
    return np.vstack([finite, np.eye(coefficients)[-1]])
