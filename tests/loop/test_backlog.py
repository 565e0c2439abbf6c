"""A camera's packets on a simulated clock."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from edgefish.runtime.sources import backlog

FPS = 10


@pytest.fixture
def ages(monkeypatch):
    """Of the frames that are decoded in a minute, with a key frame every five seconds."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(backlog, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def watch(decoding, reading=0.0, arrival=lambda sent: sent, stamp=lambda number: number):
        def packets():
            for number in range(60 * FPS):
                clock.now = max(clock.now + reading, arrival(number / FPS))
                timing = {"dts": stamp(number), "time_base": Fraction(1, FPS), "sent": number / FPS}
                yield SimpleNamespace(is_keyframe=number % (5 * FPS) == 0, **timing)

        found = []
        for packet in backlog.Backlog().keep_up(packets()):
            found.append(clock.now - packet.sent)
            clock.now += decoding
        return np.array(found)

    return watch


@pytest.mark.parametrize("hold", [1.2, 4])
def test_a_hiccup_of_the_network_loses_nothing(ages, hold):
    assert len(ages(0.05, arrival=lambda sent: max(sent, 11 + hold) if sent > 11 else sent)) == 60 * FPS


def test_an_overloaded_machine_stays_near_the_present(ages):
    found = ages(0.2, reading=0.02)
    assert found.max() < 2 and len(found) > 100


def test_a_link_on_which_each_key_frame_is_late_recovers_from_congestion(ages):
    def arrival(sent):
        return sent + (1.8 if 10 <= sent < 13 else 1.3 if sent and sent % 5 == 0 else 0)

    assert len(ages(0.08, arrival=arrival)) >= 55 * FPS


@pytest.mark.parametrize("stamp", [lambda number: number - 1000 * (number > 110), lambda number: number // 2])
def test_a_clock_that_starts_again_or_runs_slow_costs_nothing(ages, stamp):
    assert len(ages(0.01, stamp=stamp)) == 60 * FPS
