import pytest

from kubeling import Cluster, SetupError
from kubeling.runtime.by_image import ByImage
from tests.support.objects import container, pod

DIGEST = "@sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("key", "image"),
    [
        ("busybox", "docker.io/library/busybox:1"),
        ("docker.io/library/busybox:1", "busybox:1"),
        ("docker.io/busybox", "index.docker.io/library/busybox:1"),
        ("library/busybox", "busybox"),
        ("busybox:latest", "busybox"),
        ("bitnami/redis", "docker.io/bitnami/redis:7"),
        ("app:1", f"app:1{DIGEST}"),
        (f"app{DIGEST}", f"app:1{DIGEST}"),
        (f"app:1{DIGEST}", f"app{DIGEST}"),
        ("app", f"app{DIGEST}"),
        ("*:latest", "app"),
        ("localhost:5000/app", "localhost:5000/app:1"),
        ("*", "example.com/team/app:1"),
        ("example.com/*", "example.com/team/app:1"),
        ("*/app", f"example.com/team/app:1{DIGEST}"),
        ("app:1.*", "docker.io/library/app:1.2"),
        ("*:debug", f"app:debug{DIGEST}"),
        ("busy*", "docker.io/library/busybox:1"),
        ("docker.io/bitnami/*", "bitnami/redis"),
        ("[::1]:5000/*", "[::1]:5000/app"),
    ],
)
def test_a_key_matches_any_spelling_of_its_image(key, image):
    assert ByImage({key: "found"}).get(image) == "found"


@pytest.mark.parametrize(
    ("key", "image"),
    [
        ("busybox", "example.com/busybox:1"),
        ("busybox", "team/busybox"),
        ("app", "app-two:1"),
        ("app:1", "app:10"),
        ("app:1", "app"),
        ("app:latest", f"app{DIGEST}"),
        (f"app:1{DIGEST}", "app:1"),
        ("localhost", "localhost:5000/app"),
        ("example.com/*", "example.com.test/app"),
        ("ap?*", "app"),
        ("*test*", "app"),
        ("lib*", "app:1"),
        ("*docker*", "app:1"),
    ],
)
def test_a_key_matches_no_other_image(key, image):
    assert ByImage({key: "found"}).get(image) is None


def test_the_key_that_says_most_wins_in_any_order():
    keys = [f"app:1{DIGEST}", f"app{DIGEST}", "app:1", "app", "app:*", "a*", "*"]
    for start, best in enumerate(keys):
        for order in (keys[start:], reversed(keys[start:])):
            assert ByImage({key: key for key in order}).get(f"app:1{DIGEST}") == best


def test_a_script_replaces_one_under_another_spelling(cluster):
    cluster.script("docker.io/library/app", exit_code=1)
    cluster.script("app", log="replaced")
    cluster.apply(pod("p", containers=[container(image="docker.io/library/app:1")]))
    cluster.wait_for("pod", "p", "Ready")
    assert cluster.logs("p") == "replaced\n"


def test_a_script_needs_an_image(cluster):
    with pytest.raises(SetupError, match="names no image"):
        cluster.script("", exit_code=1)


def test_the_diagnosis_lists_the_keys_that_matched_nothing():
    commands = {"example.com/*": ["true"], "example.org/typo": ["true"]}
    with Cluster(clock="virtual", commands=commands) as cluster:
        for key in ("gone", "unpullable", "waiting", "app:2"):
            cluster.script(key, **{"pull_error": "no"} if key == "unpullable" else {})
        for image in ("gone", "unpullable", "example.com/operator"):
            cluster.apply(pod("p", containers=[container(image=image)], restartPolicy="Never"))
            cluster.settle()
            cluster.delete("pod", "p")
            cluster.wait_for("pod", "p", "deleted", advance=False)
        cluster.apply(pod("p", containers=[container(image="waiting")], nodeSelector={"no": "ne"}))
        listed = "image:\n  script 'app:2'\n  commands 'example.org/typo'\nRecent events"
        assert listed in cluster.diagnose()
