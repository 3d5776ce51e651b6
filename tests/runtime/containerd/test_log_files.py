import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeling.runtime.containerd import logs
from kubeling.runtime.containerd.logs import LogFile

steps = st.lists(st.sampled_from(["line", "line", "part", "rotate", "read"]), max_size=40)


class Writer:
    def __init__(self, folder):
        self.path, self.text, self._numbers = folder / "main.0.log", b"", itertools.count()
        (folder / "main.0.logger.0.log").write_text("2030-01-01T00:00:00Z stdout F another's\n")

    def do(self, step):
        number = next(self._numbers)
        if step == "rotate" and self.path.exists():
            self.path.rename(f"{self.path}.{number:04}")
        elif step in ("line", "part"):
            tag, ending = ("F", "\n") if step == "line" else ("P", "")
            with self.path.open("a") as file:
                file.write(f"2030-01-01T00:00:00.{number:09}Z stdout {tag} {number} stdout F \n")
            self.text += f"{number} stdout F {ending}".encode()


def drained(log):
    return b"".join(line.text for batch in iter(log.read, []) for line in batch)


@pytest.fixture(scope="module")
def new_writer(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logs, "_BATCH_BYTES", 120)
        yield lambda: Writer(tmp_path_factory.mktemp("logs"))


@given(steps)
def test_a_follower_sees_each_line_once_across_rotations(new_writer, steps):
    writer, seen = new_writer(), b""
    log = LogFile(writer.path)
    for step in steps:
        writer.do(step)
        if step == "read":
            seen += b"".join(line.text for line in log.read())
    assert seen + drained(log) == writer.text


@given(steps, st.integers(0, 8))
def test_skipping_ahead_keeps_the_last_lines_whole(new_writer, steps, last):
    writer = new_writer()
    for step in steps:
        writer.do(step)
    lines, found = writer.text.splitlines(), drained(LogFile(writer.path, last))
    assert writer.text.endswith(found)
    assert last == 0 or found.splitlines()[-last:] == lines[-last:]


def test_the_end_of_a_long_log_is_found_without_reading_it_all(new_writer):
    writer = new_writer()
    for _ in range(200):
        writer.do("line")
    assert 3 <= len(drained(LogFile(writer.path, 3)).splitlines()) < 10


def test_a_follower_that_falls_behind_goes_on_with_what_is_left(new_writer):
    writer = new_writer()
    log = LogFile(writer.path)
    writer.do("line")
    log.read()
    for step in ("line", "rotate", "line", "rotate", "line"):
        writer.do(step)
    min(writer.path.parent.glob("main.0.log.*")).unlink()
    assert drained(log).split()[::3] == [b"3", b"5"]
