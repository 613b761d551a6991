"""Results that are for reading: a change to one would not reach the model, so it is refused with the reason."""

from typing import Any

import numpy as np

REASON = (
    "A fitted model's coefficients are read-only: it predicts from a more exact form of them, so a change would have "
    "no effect. Change a copy and compute with that, or fit again with bounds= or constraints=."
)


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, ReadOnlyArray) else value


def _refuse_if_locked(array: Any) -> None:
    if isinstance(array, ReadOnlyArray) and not array.flags.writeable:
        raise ValueError(REASON)


class ReadOnlyArray(np.ndarray):
    """An array that says why it cannot be written. It prints, copies, pickles and computes as a plain array."""

    def __setitem__(self, index: Any, value: Any) -> None:
        _refuse_if_locked(self)
        super().__setitem__(index, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            for array in options["out"]:
                _refuse_if_locked(array)
            options["out"] = tuple(map(_plain, options["out"]))
        return getattr(ufunc, method)(*map(_plain, inputs), **options)

    def copy(self, order: Any = "C") -> Any:
        return np.array(self, order=order)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.copy().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def read_only(value: Any) -> Any:
    """A view of an array that refuses changes. Any other value comes back as it is."""
    if not isinstance(value, np.ndarray):
        return value
    view = value.view(ReadOnlyArray)
    view.setflags(write=False)
    return view


class ReadOnly:
    """An attribute that its class sets through `__dict__`, and that callers can neither assign to nor change."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        if self._name not in vars(instance):
            raise AttributeError(f"This {type(instance).__name__} is not fitted yet, so it has no {self._name}.")
        return read_only(vars(instance)[self._name])

    def __set__(self, instance: Any, value: Any) -> None:
        raise AttributeError(f"{self._name} cannot be set. {REASON}")
