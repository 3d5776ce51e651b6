"""Which entries of a pull secret go with which image."""

import base64
import json

import pytest

from kubeling.kubelet.containers.keyring import credentials_for, entries_of

HUB_KEYS = [
    "docker.io",
    "index.docker.io",
    "registry-1.docker.io",
    "https://index.docker.io/v1/",
    "https://registry-1.docker.io/v2/",
    "docker.io/library",
    "https://index.docker.io/v1/library",
]
HUB_IMAGES = [
    "nginx",
    "library/nginx:1",
    "docker.io/nginx",
    f"docker.io/library/nginx@sha256:{'0' * 64}",
    "index.docker.io/nginx",
    "index.docker.io/library/nginx:1",
    "registry-1.docker.io/library/nginx",
]


def secret(text):
    data = {".dockerconfigjson": base64.b64encode(text.encode()).decode()}
    return {"type": "kubernetes.io/dockerconfigjson", "data": data}


def keys_for(image, *keys):
    auths = {key: {"username": key, "password": "secret"} for key in keys}
    entries = entries_of(secret(json.dumps({"auths": auths})))
    return [each.username for each in credentials_for(image, entries)]


@pytest.mark.parametrize("image", HUB_IMAGES)
def test_docker_hub_is_one_registry_under_all_its_names(image):
    assert sorted(keys_for(image, *HUB_KEYS)) == sorted(HUB_KEYS)


@pytest.mark.parametrize(
    "image",
    [
        "localhost/nginx",
        "docker.io:5000/library/nginx",
        "docker.io.example/library/nginx",
        "hub.docker.io/library/nginx",
        "registry.example/docker.io/library/nginx",
    ],
)
def test_docker_hubs_password_goes_nowhere_else(image):
    assert keys_for(image, *HUB_KEYS) == []


@pytest.mark.parametrize(
    ("key", "image", "fits"),
    [
        ("docker.io/library", "team/app", False),
        ("index.docker.io/team", "team/app", True),
        ("registry.example", "app", False),
        ("registry.example", "registry.example:5000/app", False),
        ("Registry.Example:5000", "registry.example:5000/app", True),
        ("registry.example/team/", "registry.example/teams/app", False),
        ("registry.example/team/app:1", "registry.example/team/app:1", False),
        ("registry.example/from?url=https://other.example", "other.example/app", False),
        ("*.example", "registry.example/app", True),
        ("*.example", "eu.registry.example/app", False),
        ("*.example", "registry.example:5000/app", False),
        ("*.docker.io", "registry-1.docker.io/team/app", True),
        ("*.docker.io", "team/app", False),
        ("[fd00::1]:5000", "[fd00::1]:5000/app", True),
        ("[fd00::1]:5000", "[fd00::2]:5000/app", False),
        ("", "app", False),
    ],
)
def test_an_entry_fits_only_the_registry_and_the_path_that_it_names(key, image, fits):
    assert keys_for(image, key) == ([key] if fits else [])


def test_the_most_specific_entry_is_tried_first():
    keys = ["*.*", "https://index.docker.io/v1/", "docker.io/team", "docker.io/team/app"]
    assert keys_for("team/app", *keys) == keys[::-1]


@pytest.mark.parametrize("text", ["[]", '{"auths": {"docker.io": 1}}', '{"auths": ["x"]}', "{"])
def test_a_damaged_secret_is_refused(text):
    with pytest.raises(ValueError):  # noqa: PT011 - the wording is the library's for some
        entries_of(secret(text))
