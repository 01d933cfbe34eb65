"""Polynomial filtering, for spectra so flat that a run takes hundreds of steps (Fang and Saad, 2012).

p(G) has the eigenvectors of G, and a Chebyshev polynomial p of degree d widens the requested gaps by a factor of d².
Lanczos on p(G) then takes about as many products as on G, in d times fewer steps. That saves most of the
orthogonalisation and most of the restarts.
"""

import math
from dataclasses import dataclass

import numpy as np

from graphsvd.interface.indexing import Panels
from graphsvd.solvers.problems.base import Product
from graphsvd.solvers.tall import TallOperator


@dataclass(frozen=True)
class ChebyshevFilter:
    """p(θ) = T_degree((θ − centre) / radius), which lies within ±1 on the damped interval centre ± radius.

    The degree is odd, so p is increasing outside that interval and preserves the order of the values there. The default
    is p(θ) = θ.
    """

    degree: int = 1
    centre: float = 0.0
    radius: float = 1.0

    def wrap_product(self, product: Product, A: TallOperator) -> Product:
        """Return the product with p(G), given the product with G on the short side of A."""
        if self.degree == 1:
            return product
        image, workspace = (A.allocate_panels(A.short_length, A.block_width) for _ in range(2))

        def multiply_filtered(X: Panels, out: Panels) -> None:
            # Yᵢ₊₁ = 2 (G − centre) Yᵢ / radius − Yᵢ₋₁, from Y₀ = X and Y₁ = (G − centre) X / radius.
            previous = current = X
            for i in range(self.degree):
                following = workspace if i % 2 else out  # It overwrites Yᵢ₋₁, and an odd degree ends in `out`.
                factor = (2 if i else 1) / self.radius
                product(current, image)
                A.backend.add_scaled_panels(
                    following, factor, image, -factor * self.centre, current, -1 if i else 0, previous
                )
                previous, current = current, following

        return multiply_filtered

    def estimate_log_magnitude(self, eigenvalue: float) -> float:
        """Return about log |p(θ)| outside the damped interval, and 0 inside it."""
        return self.degree * math.acosh(max(1, abs(eigenvalue - self.centre) / self.radius))

    def invert(self, values: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Ritz values θ of G and bounds on their residuals, given the Ritz values μ and residuals of p(G).

        p is convex outside the damped interval, so the ratio of the two residuals is largest at the interval's far end.
        A μ within ±1 could come from any θ in the interval. It gets one that keeps the order, and an infinite residual.
        """
        if self.degree == 1:
            return values, residuals
        magnitudes = np.abs(values)
        is_outside = magnitudes > 1
        offsets = np.where(is_outside, np.cosh(np.arccosh(np.maximum(magnitudes, 1)) / self.degree), magnitudes)
        bounds = np.full(len(values), np.inf)
        np.divide(residuals * self.radius * (offsets + 1), magnitudes - 1, out=bounds, where=is_outside)
        return self.centre + self.radius * np.copysign(offsets, values), bounds
