"""Properties of the parsers: what is well formed survives, and what is not raises ValueError."""

import contextlib
import json

from hypothesis import given
from hypothesis import strategies as st

from kubeling.machinery.encoding.json_text import _parse_slowly, parse_json
from kubeling.machinery.encoding.protobuf import parse_protobuf
from kubeling.machinery.encoding.yaml_text import parse_yaml, write_yaml
from kubeling.machinery.objects import canonical
from kubeling.machinery.patch.merge import merge_patch
from kubeling.machinery.patch.operations import json_patch
from kubeling.machinery.patch.strategic import strategic_patch
from kubeling.machinery.quantity import parse_quantity
from kubeling.machinery.schema.catalog import type_of
from kubeling.machinery.selectors import parse_field_selector, parse_label_selector
from tests.support.objects import pod

POD = type_of("v1", "Pod")


def strings_of(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=12).map("".join)


def values_with(keys, texts):
    leaves = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | texts
    return st.recursive(
        leaves, lambda v: st.lists(v, max_size=3) | st.dictionaries(keys, v), max_leaves=8
    )


TEXT = st.text(max_size=6) | st.sampled_from(["y", "No", "~", "0o7", "1e3", "1_0", "<<", ".inf"])
VALUES = values_with(TEXT, TEXT)
DIRECTIVES = ["$patch", "$retainKeys", "$setElementOrder/containers", "delete", "replace"]
POD_WORDS = st.sampled_from(
    ["containers", "name", "main", "finalizers", "$deleteFromPrimitiveList/finalizers", *DIRECTIVES]
)
POINTERS = strings_of("/", "/spec", "/containers", "/0", "/-", "/01", "~", "~1")
OPERATIONS = st.fixed_dictionaries(
    {"op": st.sampled_from(["add", "remove", "replace", "move", "copy", "test", "other"])},
    optional={"path": POINTERS | VALUES, "from": POINTERS, "value": VALUES},
)
RECORDS = st.recursive(
    st.binary(max_size=3),
    lambda inner: st.lists(
        st.builds(
            lambda n, data: bytes([n << 3 | 2, len(data) % 128]) + data, st.integers(1, 9), inner
        )
        | st.builds(
            lambda n, value: bytes([n << 3, value]), st.integers(1, 9), st.integers(0, 255)
        ),
        max_size=3,
    ).map(b"".join),
    max_leaves=10,
)


def gives_json_or_refuses(parse, *arguments):
    with contextlib.suppress(ValueError):
        result = parse(*arguments)
        assert json.loads(canonical(result)) == json.loads(json.dumps(result))


@given(VALUES)
def test_json_and_yaml_read_what_was_written(value):
    assert canonical(parse_json(json.dumps(value).encode())[0]) == canonical(value)
    assert canonical(next(parse_yaml(write_yaml(value)))[0]) == canonical(value)


@given(strings_of(*'{}[]:,"\\', '"a"', "\\ud800", "1", "e999", "-", "NaN", "null"))
def test_broken_json(text):
    gives_json_or_refuses(parse_json, text.encode())


@given(
    strings_of(
        *"{}[],'\"|>#\n\t ", "- ", ": ", "? ", "a", "&a ", "*a ", "<<", "---", "!!binary ", "!!int "
    )
)
def test_broken_yaml(text):
    gives_json_or_refuses(lambda: list(parse_yaml(text.encode())))


@given(
    strings_of(*"{}[]:,", '"a":', '"\\""', '"\\u0022"', '"é"', "-0", "1.0", "1e2", "9" * 25, "null")
)
def test_the_quick_way_to_read_json_agrees_with_the_close_one(text):
    def outcome(parse, body):
        try:
            return repr(parse(body))
        except ValueError as error:
            return str(error)

    for body in (text, f'{{"a":{text}}}', f'{{"a":1,"a":"{text}"}}', f'{{"a":1,"a":{text}}}'):
        assert outcome(parse_json, body.encode()) == outcome(_parse_slowly, body.encode())


def test_escaped_quotes_do_not_hide_a_key_given_twice():
    assert parse_json(rb'{"a":1,"a":"\u0022\u0022"}')[1][0].path == "a"


def test_a_key_given_twice_is_reported_by_its_path():
    text = '{"a": [{"b": 1, "b": 2}]}'
    for value, (duplicate,) in (parse_json(text.encode()), next(parse_yaml(text))):
        assert (value, duplicate.path) == ({"a": [{"b": 2}]}, "a[0].b")


@given(RECORDS)
def test_broken_protobuf(data):
    gives_json_or_refuses(parse_protobuf, b"k8s\0\x12" + bytes([len(data) % 128]) + data, POD)


@given(strings_of(*"ab1,()!=<> /", " in ", " notin "))
def test_a_label_selector_reads_back_as_it_prints(text):
    with contextlib.suppress(ValueError):
        printed = str(parse_label_selector(text))
        assert str(parse_label_selector(printed)) == printed


@given(strings_of(*"a,=!\\ "))
def test_a_field_selector_takes_any_escaped_value(value):
    escaped = value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
    assert parse_field_selector(f"k={escaped}").equal == (("k", value),)
    gives_json_or_refuses(lambda: parse_field_selector(value).equal)


@given(strings_of(*"019.+-eEmkMi", "Ki", "999999999"))
def test_a_quantity_reads_back_as_it_prints(text):
    with contextlib.suppress(ValueError):
        printed = str(parse_quantity(text))
        assert str(parse_quantity(printed)) == printed


@given(
    st.lists(OPERATIONS, max_size=3), st.dictionaries(POD_WORDS, values_with(POD_WORDS, POD_WORDS))
)
def test_no_patch_changes_its_input(operations, fields):
    obj = pod("p")
    gives_json_or_refuses(json_patch, obj, operations)
    gives_json_or_refuses(merge_patch, obj, {"spec": fields})
    gives_json_or_refuses(strategic_patch, POD, obj, {"spec": fields, "metadata": fields})
    assert obj == pod("p")
