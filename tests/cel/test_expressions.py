"""Each expression is the rule of a custom resource, so that Kubernetes judges it too."""

import contextlib
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeling import cel
from tests.cel.rules import DEFINITIONS, complaints, definition, failures

CASES = yaml.safe_load(Path(__file__).with_name("expressions.yaml").read_text())
HOLDING = CASES["holding"].splitlines()
SELF = {"self": cel.schema_type(CASES["schema"])}
RULE_LIMIT = 10_000_000


def ruled(rules):
    validations = [{"rule": rule, "message": f"in {rule}"} for rule in rules]
    return CASES["schema"] | {"x-kubernetes-validations": validations}


def affordable(rule):
    return cel.Program(rule, SELF).cost <= RULE_LIMIT


def test_rules_hold_or_fail_as_listed(api, unique):
    rules = [*filter(affordable, HOLDING), *CASES["failing"]]
    found = failures(api, unique, ruled(rules), CASES["value"])
    assert [message.rpartition(": in ")[2] for message in found] == list(CASES["failing"])
    for message, words in zip(found, CASES["failing"].values(), strict=True):
        assert words in message


def test_rules_on_values_of_unknown_size_hold_but_cost_too_much(api):
    rules = [rule for rule in HOLDING if not affordable(rule)]
    assert {cel.Program(rule, SELF).evaluate({"self": CASES["value"]}) for rule in rules} == {True}
    reply = api.post(DEFINITIONS, definition("costly.example.com", ruled(rules)), dryRun="All")
    assert sum("estimated rule cost exceeds" in text for text in complaints(reply)) == len(rules)


def test_unsound_rules_do_not_compile(api):
    body = definition("unsound.example.com", ruled(CASES["refused"]))
    found = complaints(api.post(DEFINITIONS, body, dryRun="All"))
    for message, words in zip(found, CASES["refused"].values(), strict=True):
        assert words in message


def test_the_estimated_cost_is_the_servers(api):
    """Repeated until it is just over the limit, a rule's cost shows in the refusal."""
    for rule in HOLDING:
        cost = cel.Program(rule, SELF).cost
        if 0 < cost < RULE_LIMIT / 10:
            count = RULE_LIMIT * 6 // 5 // cost
            spec = {"type": "array", "maxItems": count, "items": ruled([rule])}
            reply = api.post(DEFINITIONS, definition("costly.example.com", spec), dryRun="All")
            factor = float(re.search(r"by factor of ([0-9.]+)x", reply.text)[1])
            assert factor == pytest.approx(cost * count / RULE_LIMIT, abs=1e-6), rule


def test_evaluations_share_a_budget():
    program = cel.Program("self.all(n, n >= 0) || true", {"self": cel.list_of(cel.INT)})
    budget = cel.CostBudget(8_000)
    assert program.evaluate({"self": [1] * 1000}, budget) is True
    with pytest.raises(cel.BudgetExhausted):
        program.evaluate({"self": [1] * 1000}, budget)
    with pytest.raises(cel.CostLimitExceeded):
        program.evaluate({"self": [1] * 300_000})


def test_a_small_cost_cannot_buy_a_huge_value():
    for source in ("self.replace('', self)", "self.split('').join(self)"):
        with pytest.raises(cel.EvaluationError, match="more than"):
            cel.Program(source, {"self": cel.STRING}).evaluate({"self": "x" * 100_000})


_TOKENS = sorted({token for rule in HOLDING for token in re.findall(r"'[^']*'|\w+|\S", rule)})
_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats()
    | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3)
    ),
    max_leaves=5,
)


@settings(max_examples=200)
@given(st.sampled_from(HOLDING), st.integers(0), st.sampled_from(_TOKENS), _VALUES, st.booleans())
def test_spoilt_rules_and_values_raise_only_cels_own_errors(rule, place, token, value, typed):
    words = re.findall(r"'[^']*'|\w+|\s+|\S", rule)
    spoilt = "".join(token if i == place % len(words) else word for i, word in enumerate(words))
    for source in (rule, spoilt):
        with contextlib.suppress(cel.CompileError, cel.EvaluationError):
            program = cel.Program(source, SELF if typed else {"self": cel.DYN})
            assert program.cost >= 0
            program.evaluate({"self": dict.fromkeys(CASES["value"], value)})
