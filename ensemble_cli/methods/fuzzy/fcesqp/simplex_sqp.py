"""Sequential quadratic programming for min ‖W − P Pᵀ‖², with each row of the n × k matrix P on the simplex.

W is accessed only through products with n × k blocks. Each iteration minimizes the damped second-order model
over the simplices: gradient projection selects a face, and conjugate gradients minimize within it (Moré and
Toraldo, 1991). The objective is a quartic along the step, so the line search is exact.

The gradient and the Hessian are those of a quarter of the objective.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simplex import project_onto_simplex

# Multiplication of a block by a symmetric matrix, which need not be formed.
type MatrixOperator = Callable[[Floats], Floats]

# The KKT residual at which the solver stops. This and all the following values are empirical.
DEFAULT_TOLERANCE = 1e-6
_MAX_ITERATIONS = 300

# Levenberg-Marquardt damping, relative to the curvature.
_INITIAL_DAMPING = 1e-2
_MIN_DAMPING = 1e-8
# The damping is divided by this after a long step, and multiplied by it otherwise.
_DAMPING_FACTOR = 4
# A step is long if the line search takes more than this fraction of it.
_LONG_STEP_LENGTH = 0.75
# A floor on the curvature, relative to n / k. The curvature is 0 for uniform memberships.
_MIN_RELATIVE_CURVATURE = 1e-3

# The number of faces that one quadratic subproblem may visit.
_MAX_FACES = 3
# The projected search shortens its step by this factor, at most so many times.
_BACKTRACKING_FACTOR = 0.25
_MAX_BACKTRACKS = 8
# Armijo's condition with the constant 0.1: for a quadratic, dᵀH d ≤ 2 (1 − 0.1) (−gᵀd).
_MAX_CURVATURE_RATIO = 1.8

_MAX_CG_ITERATIONS = 25
# Conjugate gradients stop when the squared residual has fallen to this fraction of its initial value.
_CG_RELATIVE_TOLERANCE = 1e-2
# The largest change of a membership along a direction of negative curvature.
_NEGATIVE_CURVATURE_STEP = 0.1


class Solution(NamedTuple):
    """The result of `solve_sqp`."""

    memberships: Floats  # P, n × k
    objective: float  # without the constant term ‖W‖²
    kkt_residual: float  # the largest change of a membership in one projected gradient step
    converged: bool
    objective_changes: list[float]  # one for each iteration


def solve_sqp(multiply_w: MatrixOperator, initial: Floats, tolerance: float = DEFAULT_TOLERANCE) -> Solution:
    """Iterate from the projection of the n × k `initial` until the KKT residual is at most `tolerance`."""
    p = project_onto_simplex(initial)
    w_p = multiply_w(p)
    damping = _INITIAL_DAMPING
    objective_changes = []
    for iteration in range(_MAX_ITERATIONS + 1):
        gram = p.T @ p
        gradient = p @ gram - w_p
        curvature = _estimate_curvature(gram, len(p))
        kkt_residual = float(np.abs(project_onto_simplex(p - gradient / curvature) - p).max())
        if kkt_residual <= tolerance or iteration == _MAX_ITERATIONS:
            break
        step = _solve_quadratic_subproblem(multiply_w, p, gram, gradient, curvature, damping)
        w_step = multiply_w(step)
        step_length, objective_change = _find_step_length(p, gram, gradient, step, w_step)
        objective_changes.append(objective_change)
        if step_length > _LONG_STEP_LENGTH:
            damping = max(damping / _DAMPING_FACTOR, _MIN_DAMPING)
        else:
            damping *= _DAMPING_FACTOR
        p += step_length * step
        w_p += step_length * w_step
    objective = float(np.vdot(gram, gram) - 2 * np.vdot(p, w_p))
    return Solution(p, objective, kkt_residual, kkt_residual <= tolerance, objective_changes)


def _estimate_curvature(gram: Floats, n: int) -> float:
    """Estimate the Hessian's scale along the simplices: the largest eigenvalue of the double-centred PᵀP."""
    centred = gram - gram.mean(axis=0) - gram.mean(axis=1)[:, None] + gram.mean()
    return max(float(np.linalg.eigvalsh(centred)[-1]), _MIN_RELATIVE_CURVATURE * n / len(gram))


def _solve_quadratic_subproblem(
    multiply_w: MatrixOperator, p: Floats, gram: Floats, gradient: Floats, curvature: float, damping: float
) -> Floats:
    """Find a feasible step D that approximately minimizes ⟨g, D⟩ + ½ ⟨D, H D⟩, for the damped Hessian H."""
    damped_gram = gram + damping * curvature * np.eye(len(gram))

    def multiply_hessian(direction: Floats) -> Floats:
        cross = p.T @ direction
        product = direction @ damped_gram
        product += p @ (cross + cross.T)
        product -= multiply_w(direction)
        return product

    point = p.copy()
    model_gradient = gradient.copy()

    def run_projected_search(direction: Floats) -> bool:
        """Advance `point` by backtracking along the projected path. Return whether the subproblem is done.

        It is done if the full step keeps the number of active bounds, or if no step decreases the model.
        """
        nonlocal point, model_gradient
        for attempt in range(_MAX_BACKTRACKS):
            candidate = project_onto_simplex(point + direction * _BACKTRACKING_FACTOR**attempt)
            change = candidate - point
            hessian_change = multiply_hessian(change)
            linear_decrease = -np.vdot(model_gradient, change)
            quadratic_term = np.vdot(change, hessian_change)
            if linear_decrease > 0 and quadratic_term <= _MAX_CURVATURE_RATIO * linear_decrease:
                is_done = attempt == 0 and np.count_nonzero(candidate) == np.count_nonzero(point)
                point = candidate
                model_gradient = model_gradient + hessian_change
                return bool(is_done)
        return True

    for _ in range(_MAX_FACES):
        run_projected_search(model_gradient / (-2 * curvature))
        if run_projected_search(_run_conjugate_gradients(multiply_hessian, point, model_gradient)):
            break
    return point - p


def _run_conjugate_gradients(multiply_hessian: MatrixOperator, point: Floats, gradient: Floats) -> Floats:
    """Compute a truncated Newton step within the face of `point`, stopping at negative curvature."""
    residual = _project_onto_face(-gradient, point)
    step = np.zeros_like(point)
    direction = residual.copy()
    squared_norm = initial_squared_norm = np.vdot(residual, residual)
    for iteration in range(_MAX_CG_ITERATIONS):
        if squared_norm <= _CG_RELATIVE_TOLERANCE * initial_squared_norm:
            break
        hessian_direction = _project_onto_face(multiply_hessian(direction), point)
        curvature = np.vdot(direction, hessian_direction)
        if curvature <= 0:
            return step if iteration > 0 else direction * (_NEGATIVE_CURVATURE_STEP / np.abs(direction).max())
        step_length = squared_norm / curvature
        step += step_length * direction
        residual -= step_length * hessian_direction
        previous_squared_norm = squared_norm
        squared_norm = np.vdot(residual, residual)
        direction *= squared_norm / previous_squared_norm
        direction += residual
    return step


def _find_step_length(
    p: Floats, gram: Floats, gradient: Floats, step: Floats, w_step: Floats
) -> tuple[float, float]:
    """Find the t in [0, 1] that minimizes the objective at P + t D, for D = `step` and W D = `w_step`.

    Return t and the change of the objective.
    """
    cross = p.T @ step
    cross = cross + cross.T
    step_gram = step.T @ step
    # The coefficients of the change of the objective, as a polynomial in t.
    linear = 4 * np.vdot(gradient, step)
    quadratic = np.vdot(cross, cross) + 2 * np.vdot(gram, step_gram) - 2 * np.vdot(step, w_step)
    cubic = 2 * np.vdot(cross, step_gram)
    quartic = np.vdot(step_gram, step_gram)
    stationary_points = np.roots([4 * quartic, 3 * cubic, 2 * quadratic, linear]).real
    t = np.append(stationary_points.clip(0, 1), 1)
    changes = t * (linear + t * (quadratic + t * (cubic + t * quartic)))
    best_index = changes.argmin()
    return float(t[best_index]), float(changes[best_index])


@jit
def _project_onto_face(block: Floats, point: Floats) -> Floats:
    """Project `block` in place onto the directions that keep the zeros and the row sums of `point`."""
    for i in range(len(block)):
        total = 0.0
        n_free = 0
        for j in range(block.shape[1]):
            total += block[i, j] * (point[i, j] > 0)
            n_free += point[i, j] > 0
        for j in range(block.shape[1]):
            block[i, j] = (block[i, j] - total / n_free) * (point[i, j] > 0)
    return block
