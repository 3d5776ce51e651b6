import asyncio
import os
import sys
import threading

import pytest

from kubeling.kubelet.volumes.csi.records import Records
from kubeling.runtime.mounts import give_to_group, off_loop, remove_tree


def test_a_deep_tree_is_removed_without_following_links(tmp_path):
    (tmp_path / "precious").mkdir()
    (tmp_path / "precious" / "file").touch()
    (deepest := tmp_path / "tree").mkdir()
    for _ in range(200):
        (deepest := deepest / "d").mkdir()
    (deepest / "link").symlink_to(tmp_path / "precious")
    remove_tree(tmp_path / "tree")
    remove_tree(tmp_path / "absent" / "tree")
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["file", "precious"]


@pytest.mark.skipif(sys.platform != "linux", reason="real nodes are Linux machines")
def test_a_group_gets_a_volume_but_not_what_its_links_lead_to(tmp_path):
    (volume := tmp_path / "volume").mkdir(mode=0o700)
    for file in (inner := volume / "inner", outer := tmp_path / "outer"):
        file.touch(mode=0o400)
    (volume / "link").symlink_to(outer)
    give_to_group(volume, os.getgid(), unless_top_has_it=True)
    assert [path.stat().st_mode & 0o7777 for path in (volume, inner, outer)] == [
        0o2770,
        0o660,
        0o400,
    ]
    inner.chmod(0o400)
    give_to_group(volume, os.getgid(), unless_top_has_it=True)
    assert inner.stat().st_mode & 0o777 == 0o400


def test_work_that_hangs_does_not_hold_up_the_loop_or_its_end(tmp_path):
    never = threading.Event()
    with pytest.raises(TimeoutError, match="does not answer"):
        asyncio.run(off_loop(never.wait, tmp_path, 0.01))
    never.set()


def test_records_of_mounts_open_though_one_is_damaged(tmp_path):
    first_format = (
        '{"pod_uid":"a","name":"v","driver":"d","handle":"h","target":"t","attaches":true,'
        '"staging":"s","published":true,"size":1,"lost":false}'
    )
    for uid, text in (("a", first_format), ("b", first_format[:20])):
        (folder := tmp_path / f"pods/{uid}/volumes/kubernetes.io~csi/v").mkdir(parents=True)
        (folder / "vol_data.json").write_text(text)
    (record,) = Records(tmp_path)
    assert (record.disk, record.staging, record.published) == (("d", "h"), "s", True)
