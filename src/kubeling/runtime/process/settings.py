"""Which images are commands of this machine."""

import os
import shutil
from collections.abc import Mapping, Sequence

from kubeling.machinery.settings import BadSetting, Settings, decode_settings
from kubeling.machinery.setup_error import SetupError


class LocalCommands(Settings, frozen=True):
    images: dict[str, tuple[str, ...]]
    """By an image's name in any spelling, or by a pattern with `*`."""
    working_dir: str = ""
    """Where the commands run. By default that is where Kubeling was started."""

    def __post_init__(self) -> None:
        for image, command in self.images.items():
            if not command or not self._exists(command[0]):
                wrong = f"{command[0]!r} is no program" if command else "the command is empty"
                raise BadSetting(f"images[{image}]", wrong)

    def _exists(self, program: str) -> bool:
        """As in a shell, only a bare name is looked up in PATH."""
        is_path = bool(os.path.dirname(program))
        return bool(shutil.which(os.path.join(self.working_dir, program) if is_path else program))


def local_commands(
    asked: Mapping[str, Sequence[str | os.PathLike[str]]], configured: LocalCommands | None
) -> LocalCommands:
    """The commands of a configuration file, overridden by those that `Cluster` was given."""
    images = dict(configured.images) if configured else {}
    for image, command in asked.items():
        if isinstance(command, str | os.PathLike):
            raise SetupError(f"the command for {image} must be a list of words")
        images[image] = tuple(map(str, command))
    folder = configured.working_dir if configured else ""
    try:
        return decode_settings({"images": images, "workingDir": folder}, LocalCommands)
    except BadSetting as error:
        raise SetupError(f"cannot run these commands: {error}") from None
