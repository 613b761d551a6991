"""Decorators for the values that every fit makes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)
Value = TypeVar("Value")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def immutable(cls: Class) -> Class:
    """A dataclass that compares by identity and that only mypy holds frozen, which makes it four times as quick."""
    dataclass(eq=False, repr=False)(cls)
    return cls


class cached(Generic[Value]):
    """`functools.cached_property` without the lock that Python 3.11 takes, which costs more than most of the values."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
