"""Real or virtual time, and the count of work in flight."""

from kubeling.clock.activity import Activity
from kubeling.clock.clocks import Clock, RealClock, VirtualClock

__all__ = ["Activity", "Clock", "RealClock", "VirtualClock"]
