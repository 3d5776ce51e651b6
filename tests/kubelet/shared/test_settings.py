import pytest

from kubeling.assembly.configuration import read_configuration
from kubeling.machinery.setup_error import SetupError
from tests.support.objects import kubelet_configuration


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("clusterDomain", "two words"),
        ("clusterDomain", ""),
        ("podPidsLimit", 10**9),
        ("allowedUnsafeSysctls", ["net.core.*", "vm.*"]),
        ("maxPods", 0),
        ("evictionHard", {"memory.available": "plenty"}),
        ("cgroupDriver", "systemd"),
    ],
)
def test_a_setting_that_could_not_work_is_refused_by_name(field, value):
    with pytest.raises(SetupError, match=f": {field}: "):
        read_configuration(kubelet_configuration(**{field: value}))
