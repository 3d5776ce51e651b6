"""The syntax of names and labels. A rule returns its complaints; none means that all is well."""

import re
from collections.abc import Callable, Sequence
from random import Random

Rule = Callable[[str], Sequence[str]]

SAFE_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
"""No vowels and no look-alikes, so that a generated name never spells a word."""

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NAME = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
_ALPHANUMERIC_ENDS = "must start and end with an alphanumeric character"


def pattern_rule(pattern: str, limit: int | None, demand: str, *examples: str) -> Rule:
    matches = re.compile(pattern).fullmatch
    hint = " or ".join(f"'{example}', " for example in examples)
    complaint = f"{demand} (e.g. {hint}regex used for validation is '{pattern}')"

    def rule(text: str) -> Sequence[str]:
        too_long = limit is not None and len(text.encode()) > limit
        complaints = [f"must be no more than {limit} characters"] if too_long else []
        return complaints if matches(text) else [*complaints, complaint]

    return rule


dns_subdomain = pattern_rule(
    rf"{_LABEL}(\.{_LABEL})*",
    253,
    "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, "
    f"'-' or '.', and {_ALPHANUMERIC_ENDS}",
    "example.com",
)
_dns_label = pattern_rule(
    _LABEL,
    63,
    "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', "
    f"and {_ALPHANUMERIC_ENDS}",
    "my-name",
    "123-abc",
)
_name_part = pattern_rule(
    _NAME,
    63,
    f"must consist of alphanumeric characters, '-', '_' or '.', and {_ALPHANUMERIC_ENDS}",
    "MyName",
    "my.name",
    "123-abc",
)
label_value = pattern_rule(
    f"({_NAME})?",
    63,
    "a valid label must be an empty string or consist of alphanumeric characters, "
    f"'-', '_' or '.', and {_ALPHANUMERIC_ENDS}",
    "MyValue",
    "my_value",
    "12345",
)
_config_key = pattern_rule(
    "[-._a-zA-Z0-9]+",
    253,
    "a valid config key must consist of alphanumeric characters, '-', '_' or '.'",
    "key.name",
    "KEY_NAME",
    "key-name",
)


def dns_label(text: str) -> Sequence[str]:
    if "." in text and not dns_subdomain(text):
        return [*_dns_label(text)[:-1], "must not contain dots"]
    return _dns_label(text)


def qualified_name(text: str) -> Sequence[str]:
    """A label or annotation key: a name, perhaps after a DNS subdomain and a slash."""
    *prefixes, name = text.split("/")
    if len(prefixes) > 1:
        return [
            f"a qualified name {_name_part('')[0]} with an optional DNS subdomain prefix and '/' "
            "(e.g. 'example.com/MyName')"
        ]
    complaints = [
        f"prefix part {complaint}"
        for prefix in prefixes
        for complaint in (dns_subdomain(prefix) if prefix else ["must be non-empty"])
    ]
    if not name:
        complaints.append("name part must be non-empty")
    return complaints + [f"name part {complaint}" for complaint in _name_part(name)]


def config_key(text: str) -> Sequence[str]:
    """A key of a ConfigMap or Secret, which becomes a file name."""
    if text in (".", ".."):
        return [f"must not be '{text}'"]
    return [*_config_key(text), *(["must not start with '..'"] if text.startswith("..") else [])]


def path_segment(text: str) -> Sequence[str]:
    """The least that any name must satisfy, since it becomes part of a URL."""
    if text in (".", ".."):
        return [f"may not be '{text}'"]
    return [f"may not contain '{char}'" for char in "/%" if char in text]


def generate_name(prefix: str, random: Random) -> str:
    return prefix[:58] + "".join(random.choices(SAFE_ALPHABET, k=5))


def generate_uid(random: Random) -> str:
    """A version 4 UUID that comes from the cluster's own randomness."""
    bits = random.getrandbits(128) & ~(0xF << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62
    text = f"{bits:032x}"
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"
