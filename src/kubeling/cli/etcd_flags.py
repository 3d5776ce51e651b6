"""The flags that say where etcd is."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from kubeling.daemon.state.facts import EtcdFacts
from kubeling.machinery.setup_error import SetupError

_FILES = {
    "cafile": "The authority of etcd's certificates.",
    "certfile": "A client certificate for etcd.",
    "keyfile": "The key of that certificate.",
}


def etcd_options(command: Callable[..., None]) -> Callable[..., None]:
    file = click.Path(exists=True, dir_okay=False, path_type=Path)
    for name, text in reversed(_FILES.items()):
        command = click.option(f"--etcd-{name}", type=file, help=text)(command)
    where = "Keep the cluster in etcd, not SQLite. A state directory remembers this."
    return click.option("--etcd", metavar="URL,...", help=where)(command)


def etcd_facts(flags: dict[str, Any]) -> EtcdFacts | None:
    """Takes its own flags out."""
    urls, files = flags.pop("etcd"), [flags.pop(f"etcd_{name}") for name in _FILES]
    if urls is None:
        if any(files):
            raise SetupError("the certificates for etcd need --etcd too; add it")
        return None
    ca_file, cert_file, key_file = (str(file.absolute()) if file else "" for file in files)
    return EtcdFacts([url.strip() for url in urls.split(",")], ca_file, cert_file, key_file)
