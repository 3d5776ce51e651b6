"""The formats of strings that Kubernetes checks, such as `format: date-time`. It ignores others.

Each test accepts what Kubernetes accepts, which is not always what the standard of that name says.
Some are laxer than one would expect, and must stay so.

Upstream: `supportedFormats`, in
staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver/validation; the tests are in the library
kube-openapi.
"""

import binascii
import ipaddress
import re
from collections.abc import Callable
from datetime import date

from kubeling.machinery.urls import parse_request_url

_Test = Callable[[str], object]

_HEX, _BYTE = "[0-9a-fA-F]", r"\s*(0|[1-9]\d?|1\d\d|2[0-4]\d|25[0-5])\s*"
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)"
_UNITS = "ns|us|\u00b5s|ms|s|m|h|hr|d|w|wk|(nano|micro|milli|sec|min|hour|day|week)[a-z]*"
_ATOMS = r'[^\s()<>\[\]:;@\\,."]+(\.[^\s()<>\[\]:;@\\,."]+)*'
_MAILBOX = f'({_ATOMS}|"[^"]+")@{_ATOMS}'
_CARDS = (
    r"4\d{12}(\d{3})?|5[1-5]\d{14}|6(011|5\d\d)\d{12}|3[47]\d{13}|3(0[0-5]|[68]\d)\d{11}"
    r"|(2131|1800|35\d{3})\d{11}"
)


def format_test(name: str) -> _Test | None:
    """A function whose result is true for a text in this format, or None for an unknown format."""
    return _FORMATS.get(name.replace("-", ""))


def _like(pattern: str) -> _Test:
    return lambda text: re.fullmatch(pattern, text, re.ASCII)


def _readable(read: Callable[[str], object]) -> _Test:
    """Makes a test of a parser: a text passes unless that raises ValueError or returns False."""

    def test(text: str) -> bool:
        try:
            return read(text) is not False
        except ValueError:
            return False

    return test


def _uuid(version: str = _HEX, variant: str = _HEX) -> _Test:
    return _like(
        f"{_HEX}{{8}}-?{_HEX}{{4}}-?{version}{_HEX}{{3}}-?{variant}{_HEX}{{3}}-?{_HEX}{{12}}"
    )


@_readable
def _date(text: str) -> object:
    is_well_formed = bool(_like(r"\d{4}-\d\d-\d\d")(text))
    # Go has a year 0 and Python has none. Like 2000, it is a leap year.
    return is_well_formed and date.fromisoformat(text.replace("0000", "2000"))


def _date_time(text: str) -> object:
    day, _, clock = text.lower().partition("t")
    return _date(day) and _like(_CLOCK)(clock)


def _duration(text: str) -> object:
    """Any text will do that has a number and a unit in it, such as `1h30m` or `3 days`."""
    spelled_out = re.search(rf"\d\.?\s*({_UNITS})(?![a-z])", text.lower())
    return spelled_out or text in ("0", "+0", "-0")


@_readable
def _address(text: str) -> object:
    """Octets may have leading zeros here, unlike anywhere else in the API."""
    unpadded = re.sub(r"(?<!\d)0+(?=\d)", "", text) if "." in text else text
    return "%" not in text and ipaddress.ip_address(unpadded)


def _cidr(text: str) -> object:
    address, _, length = text.partition("/")
    longest = 128 if ":" in address else 32
    return _address(address) and _like(r"\d{1,9}")(length) and int(length) <= longest


def _hostname(text: str) -> object:
    if len(text.encode()) > 255 or any(len(part.encode()) > 63 for part in text.split(".")):
        return False
    *labels, last = text.split(".")
    if not labels:
        return re.fullmatch(r"[^\W_]-?[^\W_]*", last)
    fits = all(re.fullmatch(r"[^\W_]((?:[^\W_]|-)*[^\W_])?", label) for label in labels)
    return fits and len(last) > 1 and last.isalpha()


def _mac(text: str) -> object:
    pairs = rf"{_HEX}{{2}}([:-]){_HEX}{{2}}(\1{_HEX}{{2}})*"
    digits = len(re.sub("[-:.]", "", text))
    return digits in (12, 16, 40) and _like(rf"{pairs}|{_HEX}{{4}}(\.{_HEX}{{4}})*")(text)


def _isbn10(text: str) -> object:
    digits = re.sub(r"[\s-]", "", text)
    if not _like(r"\d{9}[\dX]")(digits):
        return False
    return sum(place * "0123456789X".index(d) for place, d in enumerate(digits, 1)) % 11 == 0


def _isbn13(text: str) -> object:
    digits = re.sub(r"[\s-]", "", text)
    if not _like(r"\d{13}")(digits):
        return False
    return sum(int(d) * (3 if place % 2 else 1) for place, d in enumerate(digits)) % 10 == 0


def _credit_card(text: str) -> object:
    digits = re.sub("[^0-9]", "", text)
    luhn = (sum(divmod(int(d) * (1 + place % 2), 10)) for place, d in enumerate(digits[::-1]))
    return _like(_CARDS)(digits) and sum(luhn) % 10 == 0


_FORMATS: dict[str, _Test] = {
    "bsonobjectid": _like(f"{_HEX}{{24}}"),
    "byte": _readable(lambda text: bool(text) and binascii.a2b_base64(text, strict_mode=True)),
    "cidr": _cidr,
    "creditcard": _credit_card,
    "date": _date,
    "datetime": _date_time,
    "duration": _duration,
    "email": _like(rf"\s*{_MAILBOX}\s*|[^<>@]*<{_MAILBOX}>\s*"),
    "hexcolor": _like(f"#?({_HEX}{{3}}|{_HEX}{{6}})"),
    "hostname": _hostname,
    "ipv4": lambda text: "." in text and _address(text),
    "ipv6": lambda text: ":" in text and _address(text),
    "isbn": lambda text: _isbn10(text) or _isbn13(text),
    "isbn10": _isbn10,
    "isbn13": _isbn13,
    "mac": _mac,
    "password": lambda _: True,
    "rgbcolor": _like(rf"rgb\({_BYTE},{_BYTE},{_BYTE}\)"),
    "ssn": _like(r"\d{3}[- ]\d\d[- ]\d{4}"),
    "uri": _readable(parse_request_url),
    "uuid": _uuid(),
    "uuid3": _uuid("3"),
    "uuid4": _uuid("4", "[89abAB]"),
    "uuid5": _uuid("5", "[89abAB]"),
}
