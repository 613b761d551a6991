"""Newton's method where the criterion cannot be computed everywhere."""

import math
from types import SimpleNamespace

import numpy as np

from gramfit._core.solve.newton import minimize


class Cliff:
    """A slope that falls until an edge, beyond which a point has only its infinite value."""

    has_exact_hessian = False
    edge = 20.0

    def at(self, parameters):
        if parameters[0] > self.edge:
            return SimpleNamespace(value=math.inf)
        slope = {"gradient": -np.ones(1), "hessian": np.zeros((1, 1)), "scales": np.ones(1)}
        return SimpleNamespace(parameters=parameters, value=-parameters[0], rounding=0.0, **slope)

    def moved(self, point, step):
        return self.at(point.parameters + step)


def test_a_search_that_reaches_the_edge_of_what_can_be_computed_ends_there_unconverged():
    cliff = Cliff()
    point, has_converged = minimize(cliff, cliff.at(np.zeros(1)))
    assert point.parameters[0] == cliff.edge
    assert not has_converged
