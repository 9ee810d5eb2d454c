"""Hamm's minimax filter, with a linear filter and logistic regressions for both players.

The filter minimizes  (the analyst's best loss) − weight × (the adversary's best loss).
"""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

Floats = NDArray[np.float64]
Labels = NDArray[np.intp]

_RIDGE = 1e-3
_MAX_STEPS = 100


def learn_projection(
    features: Floats, task: Labels, private: Labels, dimensions: int, weight: float
) -> Floats:
    """A matrix that takes standardized features to uncorrelated outputs of about unit variance."""
    variances, axes = np.linalg.eigh(features.T @ features / len(features))
    whitening = axes / np.sqrt(variances + _RIDGE)
    game = Game(features @ whitening, task, private, weight)
    best = optimize.minimize(
        game.value_and_gradient,
        game.least_squares_solution(dimensions).ravel(),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MAX_STEPS, "ftol": 1e-6},
    )
    projection: Floats = whitening @ np.linalg.qr(best.x.reshape(-1, dimensions))[0]
    return projection


class Game:
    def __init__(self, features: Floats, task: Labels, private: Labels, weight: float) -> None:
        self.features, self.weight = features, weight
        self.analyst, self.adversary = _Player(task), _Player(private)

    def least_squares_solution(self, dimensions: int) -> Floats:
        """The optimum if both players used least squares: an eigenproblem, and a good start."""
        wanted = self.analyst.scatter(self.features)
        unwanted = self.adversary.scatter(self.features)
        return np.linalg.eigh(self.weight * unwanted - wanted)[1][:, :dimensions]

    def value_and_gradient(self, flat: Floats) -> tuple[float, Floats]:
        # Only the span counts. Otherwise the filter could hide a label by shrinking a direction
        # until the ridge stops this adversary, though not one who rescales.
        basis, triangle = np.linalg.qr(flat.reshape(self.features.shape[1], -1))
        output = self.features @ basis
        task_loss, task_slope = self.analyst.best_response(output)
        private_loss, private_slope = self.adversary.best_response(output)
        gradient = self.features.T @ (task_slope - self.weight * private_slope)
        gradient -= basis @ (basis.T @ gradient)
        return task_loss - self.weight * private_loss, np.linalg.solve(
            triangle, gradient.T
        ).T.ravel()


class _Player:
    """A multinomial logistic regression that starts each fit from its last."""

    def __init__(self, labels: Labels) -> None:
        self.truth = (labels[:, None] == np.unique(labels)).astype(np.float64)
        self.last: Floats | None = None

    def scatter(self, features: Floats) -> Floats:
        """The covariance of the class means."""
        means = self.truth.T @ features / np.sqrt(self.truth.sum(axis=0))[:, None]
        covariance: Floats = means.T @ means / len(features)
        return covariance

    def best_response(self, output: Floats) -> tuple[float, Floats]:
        """The least loss, and its gradient in `output`.

        By Danskin's theorem, that is the gradient with the best coefficients held fixed.
        """
        design = np.column_stack([output, np.ones(len(output))])
        shape = (design.shape[1], self.truth.shape[1])

        def fit(flat: Floats) -> tuple[float, Floats]:
            log_chances = special.log_softmax(design @ flat.reshape(shape), axis=1)
            loss = -float(np.vdot(log_chances, self.truth)) / len(design)
            return loss, (np.exp(log_chances) - self.truth) / len(design)

        def objective(flat: Floats) -> tuple[float, Floats]:
            loss, residual = fit(flat)
            penalized = np.append(flat[: -shape[1]], np.zeros(shape[1]))  # not the intercepts
            penalty = _RIDGE * float(penalized @ penalized) / 2
            return loss + penalty, (design.T @ residual).ravel() + _RIDGE * penalized

        start = np.zeros(shape).ravel() if self.last is None else self.last
        best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B")
        self.last = best.x
        return best.fun, fit(best.x)[1] @ best.x.reshape(shape)[:-1].T
