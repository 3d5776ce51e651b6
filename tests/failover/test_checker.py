import pytest

from tests.failover.history import History, Operation, State, faults_in

EMPTY, A, AB = (State("s", n + 1, frozenset("ab"[:n])) for n in range(3))
WRITES = [Operation(1, 2, A, "a"), Operation(3, 4, AB, "b", after=A)]


def history(operations=WRITES, events=(A, AB), final=AB):
    return History(list(operations), [([EMPTY], events)], {"s": final})


def test_an_orderly_history_passes():
    overlapping, unanswered = Operation(3, 5, A), Operation(5, 6, None, "c")
    assert faults_in(history([*WRITES, overlapping, unanswered])) == []


@pytest.mark.parametrize(
    ("fault", "planted"),
    [
        ("stale", history([*WRITES, Operation(5, 6, A)])),
        ("from the future", history([*WRITES, Operation(0, 0.5, A)])),
        ("lost", history(final=A)),
        ("fork", history(final=State("s", 4, frozenset("b")))),
        ("invented", history(WRITES[:1])),
        ("refused but applied", history([WRITES[0], Operation(3, 4, None, "b", refused=True)])),
        ("unconditional", history([WRITES[0], WRITES[1]._replace(after=EMPTY)])),
        ("out of order", history([WRITES[0]._replace(began=5, ended=6), WRITES[1]])),
        ("gap", history(events=[AB])),
        ("repeat", history(events=[A, A, AB])),
    ],
)
def test_each_kind_of_fault_is_caught(fault, planted):
    assert fault in [each.partition(":")[0] for each in faults_in(planted)]
