"""The error for asking of a connected cluster what only one in this process can do."""


class NeedsSimulation(Exception):
    """The test is sound, but cannot run on this cluster. Under pytest, it skips the test.

    It is no `SetupError`, or a test that expects one of those would pass without having run.
    """

    @classmethod
    def because_of(cls, what: str) -> "NeedsSimulation":
        return cls(f"{what} needs a simulated cluster of its own, and this one is only connected")
