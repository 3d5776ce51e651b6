"""Installs programs, such as Kubernetes' own, from conda-forge, into $KUBELING_TOOLS or `.tools`.

Arguments name the packages; with none, all that the ordinary tests need are installed.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

KUBERNETES = {
    "kubernetes-client": "1.34.3",
    "kubernetes-server": "1.34.3",
    "kubernetes-node": "1.34.3",
    "kubernetes-helm": "4.2.0",
    "etcd": "3.4.16",
}
# tests/systems puts these into folders of their own, so that this Python is on nobody's PATH.
VERSIONS = KUBERNETES | {"python": "3.14.8", "actionlint": "1.7.12", "shellcheck": "0.11.0"}


async def main(wanted: list[str]) -> None:
    prefix = Path(os.environ.get("KUBELING_TOOLS") or Path(__file__).parents[1] / ".tools")
    present = [n for n, v in VERSIONS.items() if any(prefix.glob(f"conda-meta/{n}-{v}-*.json"))]
    if set(wanted) - set(present):
        specs = [f"{name}=={VERSIONS[name]}" for name in {*wanted, *present}]
        records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
        await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or list(KUBERNETES)))
    os._exit(0)  # rattler's threads can crash an interpreter that shuts down in the usual way
