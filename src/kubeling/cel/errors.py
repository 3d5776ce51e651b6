"""The ways in which an expression fails."""

from collections.abc import Iterable

_MOST_REPORTS = 100
_LONGEST_QUOTED_LINE = 16_384


class CompileError(Exception):
    """The expression has a syntax error, or its types do not fit."""

    @staticmethod
    def at(source: str, complaints: Iterable[tuple[int, str]]) -> "CompileError":
        """The error for some complaints, each of which points at its offset in the source."""
        ordered = sorted(complaints, key=lambda each: each[0])
        reports = [_report(source, *each) for each in ordered[:_MOST_REPORTS]]
        if len(ordered) > _MOST_REPORTS:
            reports.append(f"{len(ordered) - _MOST_REPORTS} more errors were truncated")
        return CompileError("\n".join(reports))

    @staticmethod
    def of_whole(complaint: str) -> "CompileError":
        """The error for a complaint that points at no place."""
        return CompileError(f"ERROR: <input>:-1:0: {complaint}")


def _report(source: str, offset: int, complaint: str) -> str:
    row, start = source.count("\n", 0, offset) + 1, source.rfind("\n", 0, offset) + 1
    line, column = source[start:].partition("\n")[0].replace("\t", " "), offset - start
    heading = f"ERROR: <input>:{row}:{column + 1}: {complaint}"
    if len(line.encode(errors="replace")) > _LONGEST_QUOTED_LINE:
        return heading
    # Kubernetes takes all that is not ASCII to be twice as wide.
    dots = "".join("." if each.isascii() else "\N{FULLWIDTH FULL STOP}" for each in line[:column])
    caret = "^" if line[column : column + 1].isascii() else "\N{FULLWIDTH CIRCUMFLEX ACCENT}"
    return f"{heading}\n | {line}\n | {dots}{caret}"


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


def too_deep() -> CompileError:
    return CompileError.of_whole("max recursion depth exceeded")
