"""The ways in which an expression fails."""

from collections.abc import Iterable


class CompileError(Exception):
    """The expression has a syntax error, or its types do not fit."""

    @staticmethod
    def at(source: str, complaints: Iterable[tuple[int, str]]) -> "CompileError":
        """The error for some complaints, each of which points at its offset in the source."""
        reports = []
        for offset, complaint in sorted(complaints, key=lambda each: each[0]):
            row, start = source.count("\n", 0, offset) + 1, source.rfind("\n", 0, offset) + 1
            line, column = source[start:].partition("\n")[0].replace("\t", " "), offset - start
            heading = f"ERROR: <input>:{row}:{column + 1}: {complaint}"
            reports.append(f"{heading}\n | {line}\n | {'.' * column}^")
        return CompileError("\n".join(reports))


class EvaluationError(Exception):
    """A run has failed, as on a missing key or a division by zero."""


class CostLimitExceeded(EvaluationError):
    """One evaluation has cost more than any may."""

    def __init__(self) -> None:
        super().__init__("operation cancelled: actual cost limit exceeded")


class BudgetExhausted(EvaluationError):
    """The evaluations of one request have together cost more than they may."""

    def __init__(self) -> None:
        super().__init__(
            "validation failed due to running out of cost budget, "
            "no further validation rules will be run"
        )


def no_such_overload() -> EvaluationError:
    return EvaluationError("no such overload")
