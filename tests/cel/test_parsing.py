"""How expressions are read. A test that takes `api` is judged by Kubernetes too."""

import contextlib
import inspect
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeling import cel
from tests.cel.rules import DEFINITIONS, complaints, definition, failures

OPERAND = (
    "{'[', '{', '(', '.', '-', '!', 'true', 'false', 'null', "
    "NUM_FLOAT, NUM_INT, NUM_UINT, STRING, BYTES, IDENTIFIER}"
)

HOLDING = [
    # numbers
    "0x1F == 31 && 0x1Fu == 31U && 007 == 7 && 0x0 == 0",
    "-9223372036854775808 < 0 && -0x8000000000000000 == - 9223372036854775807 - 1",
    "18446744073709551615u > 0u",
    f"{'0' * 5000}1 == 1",
    ".5 == 0.5 && 1e3 == 1000.0 && 25E-1 == 2.5 && -1.5e+1 == 0.0 - 15.0 && 1e-999 == 0.0",
    # strings and bytes
    r"""'\a\b\f\n\r\t\v\"\'\\\?\`' == "\007\010\014\012\015\011\013\042\047\134?`" """,
    r"'\xe9\XE9\351\u00e9\U0001F600' == 'éééé😀'",
    r"b'é\xe9\351' == b'\xc3\xa9\xe9\xe9' && size(B'😀') == 4",
    r"""r'\n\' == '\\n\\' && R"\u" == '\\u' && bR'\u' == b'\\u' && size(b'\\u') == 2""",
    "'''a'b''\\t\n''' == \"a'b''\\t\\n\" && r\"\"\"\\\"a\"\"\" == '\\\\\"a' && '''''' == ''",
    "'''a\r\nb\rc''' == 'a\\nb\\nc'",
    "'//' == // a comment, with a ' in it\n\t\f'/' + '/' // and another",
    # precedence and association
    "1 + 2 * 3 == 7 && (1 + 2) * 3 == 9 && 7 - 2 - 1 == 4 && 12 / 2 / 3 == 2 && 2 * 7 % 4 == 2",
    "true || false && false",
    "!((true || false) && false)",
    "1 < 2 == true && 1 + 1 in [2] == true",
    "(false ? 1 : false ? 2 : 3) == 3 && (true || false ? 1 : 2) == 1",
    "!!true && !!!false && --1 == 1 && ---1 == -1 && 1 - -1 == 2 && 1-1 == 0 && -[1][0] == -1",
    "!!1 == 1",
    # collections, optionals and names
    "[1, 2,] == [1, 2] && {1: 2,} == {1: 2} && size([,]) == 0 && size({,}) == 0",
    "[?optional.none(), 1, ?optional.of(2)] == [1, 2]",
    "{?'a': optional.none(), 'b': 1, ?'c': optional.of(2)} == {'b': 1, 'c': 2}",
    "{'a': 1}.?a.hasValue() && ![1][?1].hasValue()",
    "{'if': 1}.if == 1 && [1].all(inner, [2].all(true_, inner < true_))",
    ".size([1]) == 1 && .self == self && type(1) == .int",
    "optional.of(1).optMap(x, x + 1).optFlatMap(x, optional.of(x * 2)).value() == 4",
    "[optional.none()].all(o, !o.optMap(x, 1).hasValue())",
]

SYNTAX_ERRORS = [
    ("self ==", "1:8", f"mismatched input '<EOF>' expecting {OPERAND}"),
    ("self === 1", "1:8", "token recognition error at: '= '"),
    ("self = 1", "1:6", "token recognition error at: '= '"),
    ("true & false", "1:6", "token recognition error at: '& '"),
    ("true and false", "1:6", "mismatched input 'and' expecting <EOF>"),
    ("true &&\n  || false", "2:3", f"extraneous input '||' expecting {OPERAND}"),
    ("// nothing", "1:11", f"mismatched input '<EOF>' expecting {OPERAND}"),
    ("(true", "1:6", "missing ')' at '<EOF>'"),
    ("true)", "1:5", "extraneous input ')' expecting <EOF>"),
    ("[size('a']", "1:10", "missing ')' at ']'"),
    ("size('a',)", "1:10", f"mismatched input ')' expecting {OPERAND}"),
    ("[1 2]", "1:4", "extraneous input '2' expecting {']', ','}"),
    ("[1, 2", "1:6", "mismatched input '<EOF>' expecting {']', ','}"),
    ("{'a' 1}", "1:6", "missing ':' at '1'"),
    ("true ? 1", "1:9", "mismatched input '<EOF>' expecting ':'"),
    ("true ? true ? 1 : 2 : 3", "1:13", "mismatched input '?' expecting ':'"),
    ("self.", "1:6", "no viable alternative at input '.'"),
    ("self..a", "1:6", "no viable alternative at input '..'"),
    ("self.in", "1:6", "no viable alternative at input '.in'"),
    ("self.true", "1:6", "mismatched input 'true' expecting IDENTIFIER"),
    ("self.?1", "1:7", "mismatched input '1' expecting {IDENTIFIER, ESC_IDENTIFIER}"),
    ("!", "1:2", f"extraneous input '<EOF>' expecting {OPERAND}"),
    ("-!true", "1:2", "no viable alternative at input '-!'"),
    ("!-self", "1:3", "no viable alternative at input '-self'"),
    ("`a`", "1:1", f"mismatched input '`a`' expecting {OPERAND}"),
    ("0X1", "1:2", "extraneous input 'X1' expecting <EOF>"),
    ("1 == 'a", "1:6", "token recognition error at: ''a'"),
    ("1 == 'a\n", "1:6", "token recognition error at: ''a\n'"),
    (r"'a'.matches('\d+')", "1:13", r"token recognition error at: ''\d'"),
    (r"1 == '\400'", "1:6", r"token recognition error at: ''\4'"),
    ("'é' == “a”", "1:8", "token recognition error at: '“'"),
]

MISTAKES = [
    ("9223372036854775808", "1:1", "invalid int literal"),
    ("1 + -9223372036854775809", "1:5", "invalid int literal"),
    ("9" * 5000, "1:1", "invalid int literal"),
    ("18446744073709551616u", "1:1", "invalid uint literal"),
    ("1e309", "1:1", "invalid double literal"),
    (r"'\ud800'", "1:1", "invalid unicode code point"),
    (r"'\U00110000'", "1:1", "invalid unicode code point"),
    (r"b'\u00e9'", "1:1", "unable to unescape string"),
    ("1 == namespace", "1:6", "reserved identifier: namespace"),
    ("if(true)", "1:1", "reserved identifier: if"),
    ("self.`a-b`", "1:6", "unsupported syntax: '`'"),
    ("self.?`a-b`", "1:7", "unsupported syntax: '`'"),
    ("has(self['a'])", "1:9", "invalid argument to has() macro"),
    ("[].exists(1, true)", "1:11", "argument must be a simple name"),
    ("[].map(1, true)", "1:8", "argument is not an identifier"),
    ("[].all(x, x, true)", "1:11", "duplicate variable name: x"),
    ("[].all(__result__, true)", "1:8", "iteration variable overwrites accumulator variable"),
    ("self.optMap(1, 1)", "1:13", "optMap() variable name must be a simple identifier"),
    ("a.Thing{b: 1, ?c: 2,}", "1:8", "undeclared reference to 'a.Thing' (in container '')"),
    (".other", "1:2", "undeclared reference to '.other' (in container '')"),
]

NESTED = "expression recursion limit exceeded: 250"
DEEP = "max recursion depth exceeded"
# What comes before, in the middle and after; how often it may; and the complaint about once more.
LIMITS = [
    ("(", "true", ")", 249, NESTED),
    ("!(", "false", ")", 249, NESTED),
    ("true && (", "true", ")", 249, NESTED),
    ("true == (", "true", ")", 124, NESTED),
    ("1 + 1 * (", "1", ")", 83, NESTED),
    ("false ? false : ", "true", "", 249, NESTED),
    ("", "true", " == true", 250, DEEP),
    ("", "''", ".trim()", 250, DEEP),
]


def ruled(rules):
    validations = [{"rule": rule, "message": f"rule {n}"} for n, rule in enumerate(rules)]
    return {"type": "object", "x-kubernetes-validations": validations}


def compile_errors(api, rules):
    """For each rule, why it does not compile, or nothing."""
    reply = api.post(DEFINITIONS, definition("parsed.example.com", ruled(rules)), dryRun="All")
    assert reply.code in (201, 422), reply.text
    errors = [""] * len(rules)
    for text, cause in zip(complaints(reply), reply.body["details"]["causes"], strict=True):
        if found := re.search(r"validations\[(\d+)\]", cause["field"]):
            errors[int(found[1])] = text.partition("compilation failed: ")[2]
    return errors


def first_complaint(error):
    return error.removeprefix("ERROR: <input>:").partition("\n | ")[0]


def test_expressions_mean_what_the_language_says(api, unique):
    found = failures(api, unique, ruled([*HOLDING, "false"]), {})
    assert [message.rpartition(": ")[2] for message in found] == [f"rule {len(HOLDING)}"]


def test_a_syntax_error_gives_its_place_and_what_was_expected(api):
    errors = compile_errors(api, [rule for rule, _, _ in SYNTAX_ERRORS])
    expected = [f"{place}: Syntax error: {words}" for _, place, words in SYNTAX_ERRORS]
    assert list(map(first_complaint, errors)) == expected


def test_bad_literals_names_and_macros_are_refused(api):
    errors = compile_errors(api, [rule for rule, _, _ in MISTAKES])
    assert list(map(first_complaint, errors)) == [f"{at}: {words}" for _, at, words in MISTAKES]


def test_an_error_quotes_its_line_unless_that_is_very_long(api):
    short, long = compile_errors(api, ["true &&\n\t'é' == if", f"'{'a' * 20_000}' == if"])
    marks = "..\N{FULLWIDTH FULL STOP}.....^"
    assert short == f"ERROR: <input>:2:9: reserved identifier: if\n |  'é' == if\n | {marks}"
    assert long == "ERROR: <input>:1:20007: reserved identifier: if"


def test_only_the_first_hundred_errors_are_listed(api):
    (error,) = compile_errors(api, ["&&\n".join(["if"] * 130)])
    assert error.count("reserved identifier") == 100
    assert error.endswith("\n30 more errors were truncated")


def test_an_expression_may_have_100_000_characters(api):
    fitting = f"'{'é' * 99_992}' != ''"
    limit = "expression code point size exceeds limit: size: 100001, limit 100000"
    assert compile_errors(api, [fitting, fitting + " "]) == ["", f"ERROR: <input>:-1:0: {limit}"]


def test_nesting_is_allowed_up_to_the_limit(api):
    rules, expected = [], []
    for before, middle, after, most, complaint in LIMITS:
        rules += [before * times + middle + after * times for times in (most, most + 1, 2000)]
        expected += ["", f"-1:0: {complaint}", f"-1:0: {complaint}"]
    assert list(map(first_complaint, compile_errors(api, rules))) == expected


@pytest.mark.parametrize(
    "source",
    [
        " && ".join(["true"] * 12_000),
        " + ".join(["1"] * 250) + " == 250",
        "dyn(" * 249 + "true" + ")" * 249,
        "[1].all(x, " * 248 + "x == 1" + ")" * 248,
        "[" * 248 + "1" + "]" * 248 + ".size() == 1",
        "optional.of(1)" + ".optMap(x, x)" * 240 + ".hasValue()",
    ],
    ids=["conjunction", "sum", "calls", "loops", "lists", "optionals"],
)
def test_the_longest_and_deepest_expressions_run(source):
    program = cel.Program(source, {})
    assert program.evaluate({}) is True
    assert "optMap" in source or program.cost < 100_000  # each link doubles the estimate


def test_a_deep_expression_on_a_full_stack_raises_cels_own_errors():
    source = "dyn(" * 249 + "true" + ")" * 249
    program = cel.Program(source, {})

    def descend(levels):
        if levels:
            return descend(levels - 1)
        with pytest.raises(cel.CompileError, match=DEEP):
            cel.Program(source, {})
        with pytest.raises(cel.EvaluationError, match="nested too deeply"):
            program.evaluate({})
        return program.cost

    assert descend(sys.getrecursionlimit() - len(inspect.stack(0)) - 100) > 10**18


def test_a_type_that_keeps_doubling_is_refused():
    with pytest.raises(cel.CompileError, match="type has more than 512 parts"):
        cel.Program("[1]" + ".map(x, {x: x})" * 100, {})


def test_only_device_selectors_have_bindings():
    source = "cel.bind(x, 2, x * x)"
    assert cel.Program(source, {}, for_devices=True).evaluate({}) == 4
    with pytest.raises(cel.CompileError, match="undeclared reference to 'cel'"):
        cel.Program(source, {})
    with pytest.raises(cel.CompileError, match="variable names must be simple identifiers"):
        cel.Program("cel.bind(1, 2, 3)", {}, for_devices=True)


_PIECES = [*"()[]{}.,?:!-+<&|='\"`\\\n 01exurbé\ud800", "'''", "//", "in", "has", "map", "if"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(_PIECES), max_size=12).map("".join))
def test_any_text_raises_only_cels_own_errors(source):
    with contextlib.suppress(cel.CompileError, cel.EvaluationError):
        program = cel.Program(source, {"x": cel.DYN})
        assert program.cost >= 0
        program.evaluate({"x": 1})
