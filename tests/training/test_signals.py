import signal

import pytest

from tf_agents_lite.training.signals import Interrupted, Signals


def test_a_deferred_signal_is_raised_as_the_deferral_ends():
    reached = []
    with pytest.raises(Interrupted), Signals() as signals, signals.allowed():
        with signals.deferred():
            signal.raise_signal(signal.SIGINT)
            reached.append("its end")
        reached.append("beyond")
    assert reached == ["its end"]


def test_signals_are_allowed_again_after_a_deferral():
    reached = []
    with pytest.raises(Interrupted), Signals() as signals, signals.allowed():
        with signals.deferred():
            pass
        signal.raise_signal(signal.SIGINT)
        reached.append("beyond")
    assert not reached
