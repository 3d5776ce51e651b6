"""The decisions behind eviction and image clean-up. tests/containers shows them carried out."""

from kubeling.kubelet.node.eviction import CrossedThreshold, ThresholdMonitor, victim
from kubeling.kubelet.node.housekeeping import images_to_remove
from kubeling.kubelet.shared.settings import SIGNALS, KubeletConfiguration
from kubeling.runtime.host_resources import Image, SignalObservation
from tests.support.objects import container, pod


def memory_left(amount):
    return dict.fromkeys(SIGNALS, SignalObservation(0, 0)) | {
        "memory.available": SignalObservation(amount, 1000)
    }


def test_a_soft_threshold_waits_a_hard_one_does_not_and_the_condition_lingers():
    monitor = ThresholdMonitor(
        KubeletConfiguration(
            eviction_hard={"memory.available": "100"},
            eviction_soft={"memory.available": "30%"},
            eviction_soft_grace_period={"memory.available": 60},
            eviction_max_pod_grace_period=7,
        )
    )
    readings = [(0, 299), (50, 300), (51, 299), (110, 299), (111, 299), (112, 99), (113, 500)]
    assert [monitor.read(memory_left(left), now) for now, left in readings] == [
        *[None] * 4,
        CrossedThreshold("memory", 300, 299, grace=7, signal="memory.available"),
        CrossedThreshold("memory", 100, 99, grace=0, signal="memory.available"),
        None,
    ]
    assert (monitor.pressures(412), monitor.pressures(413)) == ({"MemoryPressure"}, set())


def test_pods_go_by_excess_over_their_request_then_priority_then_appetite():
    def user(name, request, used, priority):
        main = container(resources={"requests": {"memory": request}})
        spec = {"containers": [main], "priority": priority, "terminationGracePeriodSeconds": 30}
        return pod(name, **spec), {"main": used}

    users = [
        user("within", "900", 800, -5),
        user("important", "0", 700, 10),
        user("modest", "100", 200, 0),
        user("greedy", "100", 300, 0),
    ]
    order = []
    while users:
        chosen, failure = victim(CrossedThreshold("memory", 1024, 5, 0), users)
        users = [each for each in users if each[0] is not chosen]
        order.append((chosen["metadata"]["name"], failure.message))
    assert [name for name, _ in order] == ["greedy", "modest", "important", "within"]
    assert order[0][1] == (
        "The node was low on resource: memory. Threshold quantity: 1Ki, available: 5. "
        "Container main was using 300, request is 100, has larger consumption of memory. "
    )


def test_a_full_disk_loses_its_longest_unused_images_down_to_the_low_threshold():
    idle_since = {"loaded": None, "old": 100, "older": 50, "recent": 800, "new": 990}
    images = [Image(name, [], 4, since) for name, since in idle_since.items()]

    def removed(available, **settings):
        disk, settings = SignalObservation(available, 100), KubeletConfiguration(**settings)
        return [image.id for image in images_to_remove(images, disk, settings, now=1000)]

    assert removed(16) == []
    assert removed(15) == ["older", "old"]
    assert removed(0) == ["older", "old", "recent"]
    assert removed(50, image_most_age=920) == ["older"]
