"""Tell whether two functions are copies of one, as a lambda is after pickling to another process and back."""

import functools
import inspect
from types import FunctionType, MethodType
from typing import Any

import numpy as np


def _makeup(value: Any) -> Any:
    """What a callable is made of, or None if that cannot be seen."""
    if isinstance(value, FunctionType):
        names = inspect.getclosurevars(value)
        return value.__code__, value.__defaults__, value.__kwdefaults__, dict(names.nonlocals), dict(names.globals)
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    return None if isinstance(value, type | np.ufunc) or inspect.ismodule(value) else getattr(value, "__dict__", None)


def are_alike(a: Any, b: Any, depth: int = 12) -> bool:
    """Whether a and b are equal, or are the same code over values that are alike."""
    if a is b:
        return True
    if type(a) is not type(b) or not depth:
        return False
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(are_alike(x, y, depth - 1) for x, y in zip(a, b, strict=True))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(are_alike(a[key], b[key], depth - 1) for key in a)
    if isinstance(a, np.ndarray | np.generic):
        return np.array_equal(a, b)
    if (a == b) is True:
        return True
    makeup = _makeup(a)
    return makeup is not None and are_alike(makeup, _makeup(b), depth - 1)
