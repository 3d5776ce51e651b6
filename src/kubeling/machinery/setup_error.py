"""The one error for a cluster that cannot be started, stopped or managed as asked."""


class SetupError(Exception):
    """Its text is one sentence that says what happened and what to do."""
