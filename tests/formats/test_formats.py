"""What a release has stored, every later one must open.

Each folder is named for a format version, and is never changed. Its keys protect nothing. What a
cluster with real containers stored is in its `containers`.
"""

import json
import tarfile
from pathlib import Path

import pytest

FOLDERS = sorted(file.parent for file in Path(__file__).parent.glob("[0-9]*/cluster.backup"))


@pytest.mark.parametrize("form", ["state directory", "backup"])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_it_opens_whole_and_goes_on_working(service, folder, form):
    if form == "backup":
        service.kubeling("restore", folder / "cluster.backup")
    else:
        service.state_dir.mkdir()
        with tarfile.open(folder / "state.tar.xz") as archive:
            for member in archive:
                (service.state_dir / member.name).write_bytes(archive.extractfile(member).read())
    service.up()
    found = {
        obj["metadata"]["uid"]: obj for obj in service.get("deploy,po,svc,secrets,notes")["items"]
    }
    for stored in json.loads((folder / "objects.json").read_text()):
        now = found[stored.pop("uid")]
        assert {field: now[field] for field in stored} == stored
    service.kubectl("scale", "deployment/web", "--replicas=3")
    service.kubectl("rollout", "status", "deployment/web")
