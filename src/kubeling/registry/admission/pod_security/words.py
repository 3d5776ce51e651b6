"""The grammar of violations, such as `containers "a", "b" use hostPorts 80, 443`."""

from collections.abc import Iterable, Sequence


def quoted(words: Iterable[str]) -> str:
    return ", ".join(f'"{word}"' for word in words)


def distinct(words: Iterable[str]) -> list[str]:
    return sorted(set(words))


def plural(noun: str, items: Sequence[object]) -> str:
    return noun if len(items) == 1 else f"{noun}s"


def listed(noun: str, names: Sequence[str]) -> str:
    return f"{plural(noun, names)} {quoted(names)}"


def use(noun: str, names: Sequence[str]) -> str:
    return f"{listed(noun, names)} {'uses' if len(names) == 1 else 'use'}"
