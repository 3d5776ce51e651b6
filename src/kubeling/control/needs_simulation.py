"""The error for asking of a connected cluster what only one in this process can do."""

from kubeling.machinery.setup_error import SetupError


class NeedsSimulation(SetupError):
    """The test is sound, but cannot run on this cluster. Under pytest, it skips the test."""

    @classmethod
    def because_of(cls, what: str) -> "NeedsSimulation":
        return cls(f"{what} needs a simulated cluster of its own, and this one is only connected")
