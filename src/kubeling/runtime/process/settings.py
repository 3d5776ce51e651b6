"""Which images are commands of this machine."""

import os
import shutil
from collections.abc import Mapping, Sequence

from kubeling.model.settings import BadSetting, Settings, decode_settings
from kubeling.model.setup_error import SetupError


class LocalCommands(Settings, frozen=True):
    images: dict[str, tuple[str, ...]]
    """By an image's name, with or without its tag."""

    def __post_init__(self) -> None:
        for image, command in self.images.items():
            if not command or not shutil.which(command[0]):
                wrong = f"{command[0]!r} is no program" if command else "the command is empty"
                raise BadSetting(f"images[{image}]", wrong)


def local_commands(
    asked: Mapping[str, Sequence[str | os.PathLike[str]]], configured: LocalCommands | None
) -> LocalCommands:
    images = dict(configured.images) if configured else {}
    for image, command in asked.items():
        if isinstance(command, str | os.PathLike):
            raise SetupError(f"the command for {image} must be a list of words")
        images[image] = tuple(map(str, command))
    try:
        return decode_settings({"images": images}, LocalCommands)
    except BadSetting as error:
        raise SetupError(f"cannot run these commands: {error}") from None
