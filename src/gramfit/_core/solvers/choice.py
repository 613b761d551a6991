"""Which solver a fit takes."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from contextvars import ContextVar

from ..fits.accuracy import Accumulator
from ..fits.problem import Problem
from ..solve.fit import Fit
from ..solve.small import SMALL
from ..wide.declined import Declined
from .base import MOMENT_FEATURES, GramSolver, Solver, is_worth_waiting

_GRAM = GramSolver()
_FEW_FEATURES = 256  # up to it, nothing beats the Gram of more rows than features, so no cost need be estimated

_forced: ContextVar[str | None] = ContextVar("forced_solver", default=None)


@contextlib.contextmanager
def forced(name: str | None) -> Iterator[None]:
    """Make the fits in this context take the named solver whatever it costs, for tests and benchmarks."""
    token = _forced.set(name)
    try:
        yield
    finally:
        _forced.reset(token)


def allows_small() -> bool:
    """Whether small arrays may take `fit_small`. That comes before `choose`, since making rows would cost more."""
    return _forced.get() in (None, SMALL)


def _rivals() -> tuple[Solver, ...]:
    """The solvers that work from the rows. Most fits need none, so they are imported only here."""
    from .conjugate import ConjugateSolver
    from .dual import DualSolver
    from .row_descent import RowDescentSolver
    from .working_set import WorkingSetSolver

    return WorkingSetSolver(), ConjugateSolver(), DualSolver(), RowDescentSolver()


def choose(problem: Problem, accumulator: Accumulator) -> list[tuple[float, Solver]]:
    """The solvers to try, cheapest first, each with its cost. The last is the Gram's, unless that has no room."""
    if name := _forced.get():
        return [
            (0.0, each) for each in (*_rivals(), _GRAM) if each.name == name and each.supports(problem, accumulator)
        ]
    if accumulator.expansion.n_features <= _FEW_FEATURES and not accumulator.has_few_rows:
        return [(0.0, _GRAM)]
    from .costs import summing_work

    gram_work = _GRAM.work(problem, accumulator)
    costs = []
    for solver in _rivals():
        if solver.supports(problem, accumulator) and not _needs_gram(solver, problem, accumulator, gram_work):
            moments = summing_work(accumulator) if _keeps_moments(solver, accumulator) else 0.0
            costs.append((solver.work(problem, accumulator) + moments, solver))
    cheaper = sorted((each for each in costs if each[0] < gram_work), key=lambda each: each[0])
    return cheaper if cheaper and gram_work == math.inf else [*cheaper, (gram_work, _GRAM)]


def _needs_gram(solver: Solver, problem: Problem, accumulator: Accumulator, gram_work: float) -> bool:
    """Whether the caller has asked for double-double sums, and can have them without a fit for each row."""
    is_left_out = problem.leaves_one_out and _keeps_moments(solver, accumulator)
    return solver.is_exact and accumulator.accuracy == "extended" and gram_work < math.inf and not is_left_out


def _keeps_moments(solver: Solver, accumulator: Accumulator) -> bool:
    return solver.is_exact and accumulator.expansion.n_features <= MOMENT_FEATURES


def fit_rows(problem: Problem, accumulator: Accumulator) -> Fit:
    """The fit by the cheapest solver, whose name it records.

    If that one declines, the next takes over. So it does if the fit misses the goal, unless it would cost far more.
    """
    solvers = choose(problem, accumulator)
    if not solvers:
        raise Declined(f"The solver {_forced.get()!r} cannot fit this problem.")
    for position, (work, solver) in enumerate(solvers, 1):
        is_last = position == len(solvers)
        budget = math.inf if is_last else solvers[position][0]
        try:
            fit = solver.fit(problem, accumulator, budget)
        except Declined:
            if is_last:
                raise
            continue
        is_owed = not is_last and (_keeps_moments(solver, accumulator) or is_worth_waiting(budget, work))
        if not is_owed or fit.quality.meets_goal or (accumulator.accuracy == "fast" and not fit.quality.shortfall()):
            break
    if fit.gram is None and _keeps_moments(solver, accumulator):
        fit = dataclasses.replace(fit, gram=accumulator.for_merging()[0])
    return fit.by_solver(solver.name)
