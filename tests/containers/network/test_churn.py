"""No update is lost, however the writes fail."""

import os
from random import Random

import pytest

from tests.containers.network.lab import MODES, lands
from tests.support.namespaces import REFUSED
from tests.support.programs import program
from tests.support.services import SERVICES, SLICES

pytestmark = pytest.mark.containers

COUNT, CHANGES = 200, 400

# While the file `failing` is there, it fails one call in three: some before the write, some after.
FLAKY = """#!/bin/sh
folder=$(dirname "$0")
[ -e "$folder/failing" ] || exec {real} "$@"
echo >>"$folder/calls"
case $(($(wc -l <"$folder/calls") % 6)) in
  1) ;;
  4) {real} "$@" ;;
  *) exec {real} "$@" ;;
esac
echo injected >&2
exit 1
"""


@pytest.mark.parametrize("mode", MODES)
def test_every_packet_lands_where_it_should_after_churn_under_failures(bare, mode):
    shims = bare.folder / "bin"
    shims.mkdir()
    for name in ("nft", "iptables-restore"):
        (shims / name).write_text(FLAKY.format(real=program(name)))
        (shims / name).chmod(0o755)
    bare.up(mode=mode, env=os.environ | {"PATH": f"{shims}:{os.environ['PATH']}"})
    bare.load_image()
    client = bare.start_pods("client", "a", "b", "c")[0].net
    random, addresses, sticky, expected = Random(1), {}, {}, {}

    def change(name):
        chosen = random.sample("abc", random.randrange(3))
        endpoints = [bare.pods[each].endpoint for each in chosen]
        if name not in addresses:
            affinity = "ClientIP" if len(chosen) < 2 and random.random() < 0.3 else "None"
            addresses[name] = bare.expose(name, *endpoints, sessionAffinity=affinity)["clusterIP"]
            sticky[name] = affinity == "ClientIP"
        elif random.random() < 0.2:
            bare.api.delete(f"{SERVICES}/{name}").ok()
            bare.api.delete(f"{SLICES}/{name}").ok()
            expected[addresses.pop(name)] = [REFUSED]
            return
        else:
            chosen = chosen[:1] if sticky[name] else chosen
            bare.point(name, *endpoints[: len(chosen)])
        expected[addresses[name]] = chosen or [REFUSED]

    (shims / "failing").touch()
    for number in [*range(COUNT), *(random.randrange(COUNT) for _ in range(CHANGES))]:
        change(f"s{number}")
    for address, servers in expected.items():
        lands(client, address, 80, *servers, tries=12)
    assert bare.log().count("could not write") == bare.log().count("injected") >= 4
    (shims / "failing").unlink()
