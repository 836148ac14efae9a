import threading

import numpy as np
import pytest

from tf_agents_lite.backend.compute import Compute


def test_the_caller_works_once_and_only_after_tracing():
    compute, events = Compute(xla=True), []
    compute.while_compiling.append(lambda: events.append(threading.current_thread()))
    double = compute.interruptible(lambda x: events.append("traced") or 2 * x)
    assert [double(np.float32(x)) for x in (1, 2)] == [2, 4]
    assert events == ["traced", threading.current_thread()]


def test_an_error_in_tracing_reaches_the_caller_at_once():
    compute = Compute(xla=False)
    compute.while_compiling.append(pytest.fail)
    with pytest.raises(ZeroDivisionError):
        compute.interruptible(lambda x: 1 / 0)(np.float32(1))
