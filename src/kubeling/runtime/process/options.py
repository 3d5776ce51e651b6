"""Finds the ports and paths in a container's arguments and variables, and replaces them.

A manifest is written for a container, which has `/etc/certs` and port 8081 to itself. A local
process has neither. But `8081` may also be a size, or the port of a database, and a wrong guess
would be hard to find. So a value is replaced only as a whole, and only if it can mean nothing else.
"""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_EVERY_ADDRESS = re.compile(r"(?:\w+://)?(?:0\.0\.0\.0|\[::\]|\*)?:([0-9]{1,5})(?:/.*)?")
_OWN_PORT = re.compile(r"-*((listen|bind)[-_.]?)?port", re.IGNORECASE)
_LISTENS = re.compile(r"listen|bind", re.IGNORECASE)
_ABOUT_PORTS = re.compile(r"port|addr|listen|bind", re.IGNORECASE)
_HIGHEST_PORT = 65535


class Option(NamedTuple):
    """A variable, or an argument's value with the flag before it, if there is one."""

    name: str
    value: str


Edit = Callable[[Option], str]
"""Returns the option's new value, or the one that it has."""


def options_in(arguments: Sequence[str]) -> Iterator[Option]:
    """One for each argument. Its value is the end of the argument, or all of it."""
    flag = ""
    for word in arguments:
        is_flag = word.startswith("-")
        name, equals, value = word.partition("=")
        yield Option(name, value) if is_flag and equals else Option("" if is_flag else flag, word)
        flag = word if is_flag and not equals else ""


def edited(
    arguments: Sequence[str], variables: Mapping[str, str], edit: Edit
) -> tuple[list[str], dict[str, str]]:
    pairs = zip(arguments, options_in(arguments), strict=True)
    words = [word.removesuffix(option.value) + edit(option) for word, option in pairs]
    return words, {name: edit(Option(name, value)) for name, value in variables.items()}


def may_name_a_port(option: Option) -> bool:
    is_numbered = _ABOUT_PORTS.search(option.name) and option.value[-1:].isdecimal()
    return bool(is_numbered or _EVERY_ADDRESS.fullmatch(option.value))


def with_other_port(option: Option, own: Collection[int], other: Callable[[int], int]) -> str:
    """Replaces the port in `--port=8080`, or in an address to listen on, such as `:8080`.

    `own` are the ports that the container declares or probes. An address with a host stays, even
    `localhost`, since the program may connect to it.
    """
    name, value = option
    if _OWN_PORT.fullmatch(name) and value in map(str, own):
        return str(other(int(value)))
    if (found := _EVERY_ADDRESS.fullmatch(value)) and 0 < (port := int(found[1])) <= _HIGHEST_PORT:
        is_bound = port in own or _LISTENS.search(name)
        return (
            f"{value[: found.start(1)]}{other(port)}{value[found.end(1) :]}" if is_bound else value
        )
    return value


def with_path_in_root(option: Option, mount_paths: Collection[str], root: Path) -> str:
    """Replaces the path of a file in a volume, or of a folder there that has files.

    Any other path may be meant as one of this machine, as where an empty volume covers `/tmp`.
    """
    path = PurePosixPath(posixpath.normpath(option.value))
    if not (path.is_absolute() and any(map(path.is_relative_to, mount_paths))):
        return option.value
    place = root.joinpath(*path.parts[1:])
    if not (os.path.isfile(place) or (os.path.isdir(place) and _has_files(place))):
        return option.value
    if root.drive:
        return str(place)
    # A program may put KUBELING_ROOT before the path. These steps then lead back out of that.
    upwards = "/.." * len(root.resolve().parents)
    return f"{upwards}{root}{option.value}"


def _has_files(folder: Path) -> bool:
    return any(entry.is_file() for entry in folder.iterdir())
