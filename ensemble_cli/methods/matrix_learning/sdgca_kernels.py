"""The entrywise part of an ADMM iteration of SDGCA, as one SIMD pass over packed matrices.

S and D have the same updates. With X either of them, O the other, X₀ the constraints on X, Y its dual
variable, and μ and μ' the current and the next penalty, the steps between a solve for O and one for X are::

    F = sym(X₀ where X₀ > 0, and clip(X + Y / 2μ, 0, 1) elsewhere)
    Y = Y + μ (X − F)

and the next solve is (L + μ' I) X = μ' F − (Y + Oᵀ) / 2.
"""

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simd.vector import (
    DOUBLE_WIDTH,
    broadcast,
    load,
    load_widened,
    reduce_sum,
    select_less,
    store,
    take_maximum,
    take_minimum,
)


@jit
def update_admm_variables(
    start: int,
    stop: int,
    multiplicities: Floats,
    primal: Floats,
    dual: Floats,
    constraints: Floats,
    other: Floats,
    buffer: Floats,
    penalty: float,
    next_penalty: float,
    should_write: bool,
) -> tuple[float, float]:
    """Update the packed entries `start` to `stop`, and return their parts of ‖O − O_old‖² and ‖X − F‖².

    `primal` is X, `dual` is Y and `other` is O. `buffer` holds O_old, and is overwritten with the next
    right-hand side for X. Without `should_write`, only the two norms are computed.
    """
    dual_scale = 0.5 / penalty
    squared_change = broadcast(primal, 0)
    squared_residual = broadcast(primal, 0)
    for i in range(start, stop, DOUBLE_WIDTH):
        multiplicity = load_widened(multiplicities, 0, i)
        constraint = load(constraints, 0, i)
        clipped_sum = broadcast(primal, 0)
        for side in range(2):
            shifted = load(primal, side, i) + load(dual, side, i) * dual_scale
            clipped_sum += take_minimum(take_maximum(shifted, 0.0), 1.0)
        f = select_less(0.0, constraint, constraint, clipped_sum * 0.5)
        for side in range(2):
            change = load(other, side, i) - load(buffer, side, i)
            residual = load(primal, side, i) - f
            squared_change += multiplicity * change * change
            squared_residual += multiplicity * residual * residual
            if should_write:
                y = load(dual, side, i) + residual * penalty
                store(dual, side, i, y)
                store(buffer, side, i, f * next_penalty - (y + load(other, 1 - side, i)) * 0.5)
    return reduce_sum(squared_change), reduce_sum(squared_residual)
