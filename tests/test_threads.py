"""The helpers that share a caller's work."""

import threading
import time
import weakref

import numpy as np
import pytest

from gramfit._threads import share


def on_both(work):
    """`work` on this thread and on a helper, neither of which can be left out."""
    both = threading.Barrier(2, timeout=60)
    return share(lambda _: (both.wait(), work())[1], 2)


def test_a_helper_is_used_again_and_its_error_reaches_the_caller():
    caller, helper = on_both(threading.current_thread)
    assert caller is threading.current_thread() and helper is not caller
    with pytest.raises(ZeroDivisionError):
        on_both(lambda: 1 / (threading.current_thread() is caller))
    assert on_both(threading.current_thread) == [caller, helper]


def test_work_may_share_its_own_work():
    all_four = threading.Barrier(4, timeout=60)  # or one pair could finish, and lend its helper to the other
    inner = on_both(lambda: on_both(lambda: (all_four.wait(), threading.get_ident())[1]))
    assert len({*inner[0], *inner[1]}) == 4


def eventually(condition):
    return any(time.sleep(0.02) or condition() for _ in range(1000))


@pytest.mark.skipif(not hasattr(time, "pthread_getcpuclockid"), reason="needs a thread's own clock")
def test_an_idle_helper_sleeps():
    clock = time.pthread_getcpuclockid(on_both(threading.get_ident)[1])
    assert eventually(lambda: time.clock_gettime_ns(clock) == (time.sleep(0.2) or time.clock_gettime_ns(clock)))


def test_an_idle_helper_keeps_no_data():
    data = np.ones(3)
    assert on_both(data.sum) == [3, 3]
    reference = weakref.ref(data)
    del data
    assert eventually(lambda: reference() is None)
