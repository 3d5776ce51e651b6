"""The syntax of names, labels and keys, and the generation of names and UIDs.

Most names end up in DNS, in a URL or in a file name, and each use has its own syntax. A `Rule`
takes a text and returns its complaints, in Kubernetes' words. So an empty result means valid:

    if complaints := names.dns_label("My_App"): ...

Upstream: `IsDNS1123Label` and its siblings, in staging/src/k8s.io/apimachinery/pkg/util/validation.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from random import Random

Rule = Callable[[str], Sequence[str]]

SAFE_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
"""No vowels and no look-alikes, so that a generated name never spells a word."""

_LONGEST_REMEMBERED = 253
_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NAME = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
_ALPHANUMERIC_ENDS = "must start and end with an alphanumeric character"


def pattern_rule(pattern: str, limit: int | None, demand: str, *examples: str) -> Rule:
    """A rule that a text matches a pattern, and has at most `limit` bytes."""
    compiled = cache(lambda: re.compile(pattern))  # most rules are not needed at start-up
    hint = " or ".join(f"'{example}', " for example in examples)
    for_example = f"e.g. {hint}" if hint else ""
    complaint = f"{demand} ({for_example}regex used for validation is '{pattern}')"

    def rule(text: str) -> Sequence[str]:
        too_long = limit is not None and len(text.encode()) > limit
        complaints = [f"must be no more than {limit} characters"] if too_long else []
        return complaints if compiled().fullmatch(text) else [*complaints, complaint]

    remembered = lru_cache(maxsize=256)(rule)  # namespaces and label keys come again and again
    return lambda text: remembered(text) if len(text) <= _LONGEST_REMEMBERED else rule(text)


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
dns_1035_label = pattern_rule(
    "[a-z]([-a-z0-9]*[a-z0-9])?",
    63,
    "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an "
    "alphabetic character, and end with an alphanumeric character",
    "my-name",
    "abc-123",
)
search_domain = pattern_rule(
    r"_?[a-z0-9]([-_a-z0-9]*[a-z0-9])?(\._?[a-z0-9]([-_a-z0-9]*[a-z0-9])?)*",
    253,
    "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, "
    f"'_', '-' or '.', and {_ALPHANUMERIC_ENDS}",
    "example.com",
)
header_name = pattern_rule(
    "[-A-Za-z0-9]+",
    None,
    "a valid HTTP header must consist of alphanumeric characters or '-'",
    "X-Header-Name",
)
_url_path = pattern_rule(r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+", None, "Invalid path")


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


def is_native_resource(name: str) -> bool:
    """Whether Kubernetes itself defines the resource, as it does `cpu` and `hugepages-2Mi`."""
    return "/" not in name or "kubernetes.io/" in name


def is_extended_resource(name: str) -> bool:
    """Whether it is a resource such as `example.com/gpu`, which a quota must be able to name."""
    if is_native_resource(name) or name.startswith("requests."):
        return False
    return not qualified_name(f"requests.{name}")


def config_key(text: str) -> Sequence[str]:
    """A key of a ConfigMap or Secret, which becomes a file name."""
    if text in (".", ".."):
        return [f"must not be '{text}'"]
    return [*_config_key(text), *(["must not start with '..'"] if text.startswith("..") else [])]


def as_prefix(rule: Rule) -> Rule:
    """Adapts a rule to a `generateName`, which may end in a dash since a suffix will follow."""
    return lambda text: rule(text[:-2] + "a" if text[1:].endswith("-") else text)


def port_name(text: str) -> Sequence[str]:
    """A service name as IANA registers them."""
    faults = {
        "must be no more than 15 characters": len(text.encode()) > 15,
        "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)": (
            not re.fullmatch("[-a-z0-9]+", text)
        ),
        "must contain at least one letter (a-z)": not re.search("[a-z]", text),
        "must not contain consecutive hyphens": "--" in text,
        "must not begin or end with a hyphen": text != text.strip("-"),
    }
    return [complaint for complaint, found in faults.items() if found]


def domain_prefixed_path(text: str) -> Sequence[str]:
    domain, _, path = text.partition("/")
    if not domain or not path:
        return ['must be a domain-prefixed path (such as "acme.io/foo")']
    return [*dns_subdomain(domain), *_url_path(path)]


def env_name(text: str) -> Sequence[str]:
    if text.isascii() and text.isprintable() and "=" not in text:
        return ()
    return (
        "a valid environment variable name must consist only of printable ASCII characters "
        "other than '='",
    )


def without_backsteps(path: str) -> Sequence[str]:
    return ("must not contain '..'",) if ".." in path.split("/") else ()


def descending_path(path: str) -> Sequence[str]:
    """A path that cannot leave the folder in which it starts."""
    absolute = ["must be a relative path"] if path.startswith("/") else []
    return [*absolute, *without_backsteps(path)]


def path_segment(text: str) -> Sequence[str]:
    """The least that any name must satisfy, since it becomes part of a URL."""
    if text in (".", ".."):
        return [f"may not be '{text}'"]
    if "/" not in text and "%" not in text:
        return ()
    return [f"may not contain '{char}'" for char in "/%" if char in text]


def generate_name(prefix: str, random: Random) -> str:
    """The name for a `generateName`: the prefix and five random characters, 63 at most in all."""
    return prefix[:58] + "".join(random.choices(SAFE_ALPHABET, k=5))


def generate_uid(random: Random) -> str:
    """A version 4 UUID that comes from the cluster's own randomness."""
    bits = random.getrandbits(128) & ~(0xF << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62
    text = f"{bits:032x}"
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"
