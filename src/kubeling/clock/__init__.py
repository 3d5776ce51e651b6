"""Real or virtual time, and the count of work in flight.

A pod leaves a dead node after five minutes. A test of that should not take five minutes, nor guess
how long to sleep. So each component is given a `Clock`, which tells it the time and keeps its
timers. A virtual clock jumps to the next deadline. It may do so only when all work of the present
instant is done, or a timer would overtake work that was due before it. `Activity` counts that work.

Read `clocks` and `activity`. `turns` shares the event loop between requests and background work,
and `backoff` says how long to wait before a retry.

Upstream: `Clock` and `FakeClock`, in the library k8s.io/utils/clock.
Differs: the whole cluster can run on the virtual clock, which knows when its work is done. There a
fake clock serves unit tests.
"""

from kubeling.clock.activity import Activity
from kubeling.clock.clocks import Clock, RealClock, VirtualClock, first_instant

__all__ = ["Activity", "Clock", "RealClock", "VirtualClock", "first_instant"]
