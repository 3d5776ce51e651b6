"""The files of a ConfigMap, Secret or projected volume, copied to each place that mounts it."""

import contextlib
import tempfile
from pathlib import Path

from kubeling.runtime.projection import parts_of
from kubeling.runtime.protocol import Files, mount_failure
from kubeling.system.files import once_closed, replace
from kubeling.system.links import check_plain


class Copies:
    def __init__(self) -> None:
        self._contents: dict[Path, bytes] = {}
        self._places: set[Path] = set()

    def add(self, place: Path, sub_path: str) -> None:
        """As in Kubernetes, a mount with a `subPath` gets no updates."""
        part = Path(sub_path)
        if part not in self._contents:
            place.mkdir(exist_ok=True)
        for path, content in self._contents.items():
            if path.is_relative_to(part):
                _write(place / path.relative_to(part), content)
        if not sub_path:
            self._places.add(place)

    def update(self, files: Files) -> None:
        try:
            contents = {_relative(path): file.content for path, file in files.items()}
            for place in self._places:
                self._change(place, contents)
        except (OSError, ValueError) as error:
            raise mount_failure(str(error)) from None
        self._contents = contents

    def _change(self, place: Path, contents: dict[Path, bytes]) -> None:
        for path in self._contents.keys() - contents.keys():
            with contextlib.suppress(FileNotFoundError):
                once_closed((place / path).unlink)
        for path, content in contents.items():
            if content != self._contents.get(path):
                _write(place / path, content)


def _relative(path: str) -> Path:
    return Path(*parts_of(check_plain(path)))


def _write(file: Path, content: bytes) -> None:
    """A reader sees the old content or the new."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(prefix="..", dir=file.parent, delete=False) as draft:
        draft.write(content)
    replace(Path(draft.name), file)
