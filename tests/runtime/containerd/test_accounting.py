"""The files of both versions of cgroups give the same figures."""

import pytest

from kubeling.runtime.containerd import accounting
from kubeling.runtime.containerd.cgroups import Cgroups
from tests.support.objects import pod

GROUP = "top/besteffort/podu/c"
VERSION_1 = {
    f"cpu/{GROUP}/cpu.stat": "nr_periods 7\nnr_throttled 3\nthrottled_time 1500000000\n",
    f"memory/{GROUP}/memory.stat": "cache 1\ntotal_cache 4096\ntotal_swap 512\n",
    f"blkio/{GROUP}/blkio.throttle.io_service_bytes": "999:0 Read 10\n999:0 Write 20\nTotal 30\n",
    f"blkio/{GROUP}/blkio.throttle.io_serviced": "999:0 Read 1\n999:0 Write 2\n999:0 Sync 3\n",
}
VERSION_2 = {
    "cgroup.controllers": "cpu io memory\n",
    f"{GROUP}/cpu.stat": "usage_usec 9\nnr_periods 7\nnr_throttled 3\nthrottled_usec 1500000\n",
    f"{GROUP}/memory.stat": "anon 1\nfile 4096\n",
    f"{GROUP}/memory.swap.current": "512\n",
    f"{GROUP}/io.stat": "999:1 \n999:0 rbytes=10 wbytes=20 rios=1 wios=2 dbytes=0 dios=0\n",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_a_containers_figures_are_in_cadvisors_units(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    cgroups, owner = Cgroups(["top"], mount=tmp_path), pod("p")
    owner["metadata"]["uid"] = "u"
    assert {each.name: each.value for each in accounting.of_container(cgroups, owner, "c")} == {
        "cpu_cfs_periods_total": 7,
        "cpu_cfs_throttled_periods_total": 3,
        "cpu_cfs_throttled_seconds_total": 1.5,
        "memory_cache": 4096,
        "memory_swap": 512,
        "fs_reads_bytes_total": 10,
        "fs_writes_bytes_total": 20,
        "fs_reads_total": 1,
        "fs_writes_total": 2,
    }
    assert not list(accounting.of_container(cgroups, owner, "ended"))
    assert not list(accounting.of_network(cgroups, owner, "ended"))
