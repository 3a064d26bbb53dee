"""The entrywise part of an ADMM iteration of EC-CMS, as one SIMD pass over packed matrices.

After the linear solve for C, the authors' updates are::

    E  = (W − C + Y₁) / (1 + λ) outside Ω, and 0 on Ω
    F  = clip(sym(C + Y₂), 0, 1)
    Y₁ = Y₁ + W − C − E
    Y₂ = Y₂ + C − F

and the next solve is (L + I) C = (W − E + Y₁ + F − Y₂) / 2.
"""

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simd.vector import (
    DOUBLE_WIDTH,
    broadcast,
    load,
    load_widened,
    reduce_sum,
    store,
    take_maximum,
    take_minimum,
)

# The authors' code stops when the relative change of every variable is below this.
_RELATIVE_TOLERANCE = 0.01


@jit
def update_admm_variables(
    start: int,
    stop: int,
    multiplicities: Floats,
    current: Floats,
    previous: Floats,
    first_dual: Floats,
    unprojected: Floats,
    coassociation: Floats,
    is_free: Ints,
    lam: float,
) -> tuple[float, ...]:
    """Update the packed entries `start` to `stop`, and return the excess changes of C, E, F, Y₁ and Y₂.

    `current` is the new C. `previous` is the C before it, and is overwritten with the next right-hand side.
    `first_dual` is Y₁, `coassociation` is W, and `is_free` is 1 outside Ω. `unprojected` is F + Y₂, from
    which both follow. E is not stored: after the first iteration it is 0 on Ω, and Y₁ / λ elsewhere.
    """
    c_excess = e_excess = f_excess = y1_excess = y2_excess = broadcast(current, 0)
    for i in range(start, stop, DOUBLE_WIDTH):
        multiplicity = load_widened(multiplicities, 0, i)
        symmetrized = (load(unprojected, 0, i) + load(unprojected, 1, i)) * 0.5
        f_old = take_minimum(take_maximum(symmetrized, 0.0), 1.0)
        f_unclipped = (load(current, 0, i) + load(current, 1, i)) * 0.5 + (symmetrized - f_old)
        f = take_minimum(take_maximum(f_unclipped, 0.0), 1.0)
        f_excess += multiplicity * 2.0 * _compute_excess_change(f, f_old)
        for side in range(2):
            c = load(current, side, i)
            y2_old = load(unprojected, side, i) - f_old
            y2 = y2_old + c - f
            c_excess += multiplicity * _compute_excess_change(c, load(previous, side, i))
            y2_excess += multiplicity * _compute_excess_change(y2, y2_old)
            store(unprojected, side, i, y2_old + c)
            store(previous, side, i, f - y2)
        w = load(coassociation, 0, i)
        free = load_widened(is_free, 0, i)
        for side in range(2):  # fusing this loop with the previous one would spill registers
            y1_old = load(first_dual, side, i)
            residual = w - load(current, side, i) + y1_old
            e = free * residual * (1 / (1 + lam))
            y1 = residual - e
            excess = multiplicity * _compute_excess_change(y1, y1_old)
            y1_excess += excess
            e_excess += free * excess
            store(first_dual, side, i, y1)
            store(previous, side, i, (w - e + y1 + load(previous, side, i)) * 0.5)
    return (
        reduce_sum(c_excess),
        reduce_sum(e_excess) / lam**2,
        reduce_sum(f_excess),
        reduce_sum(y1_excess),
        reduce_sum(y2_excess),
    )


@jit
def _compute_excess_change(new: Floats, old: Floats) -> Floats:
    """Compute (new − old)² − (tolerance · old)², whose sum over a matrix is positive until it converges."""
    return (new - old) * (new - old) - old * old * _RELATIVE_TOLERANCE**2
