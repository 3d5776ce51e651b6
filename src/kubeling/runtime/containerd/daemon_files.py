"""Writes the files that containerd reads its settings from: `config.toml` and `hosts.toml`.

They put its socket and all its data into this cluster's own folders, apart from any other
containerd on the machine.
"""

import json
import shutil
from collections.abc import Mapping

from kubeling.runtime.containerd.cni import cni_folder
from kubeling.runtime.containerd.host import may_protect_pods, snapshotter
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.pause import PAUSE_IMAGE
from kubeling.runtime.containerd.settings import ContainerdConfiguration, Handler, ImageRegistry
from kubeling.system import user_namespace

_CRI = 'plugins."io.containerd.grpc.v1.cri"'
_Tables = Mapping[str, Mapping[str, object]]


def write_daemon_files(layout: Layout, settings: ContainerdConfiguration) -> None:
    layout.config.write_text(_toml(_config(layout, settings)))
    shutil.rmtree(layout.registries, ignore_errors=True)
    layout.registries.mkdir()
    for host, registry in settings.registries.items():
        (layout.registries / host).mkdir()
        (layout.registries / host / "hosts.toml").write_text(_toml(_hosts(host, registry)))


def _config(layout: Layout, settings: ContainerdConfiguration) -> _Tables:
    """In version 2, which every containerd from 1.6 on reads. containerd 2 converts it."""
    tables: dict[str, dict[str, object]] = {
        "": {
            "version": 2,
            "root": layout.home / "root",
            "state": layout.run / "state",
            "disabled_plugins": ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"],
        },
        "grpc": {"address": layout.socket},
        _CRI: {
            "sandbox_image": PAUSE_IMAGE,
            # Where a negative score is refused, asking for one would keep every pod from starting.
            "restrict_oom_score_adj": not may_protect_pods(),
            # These two are off by default in containerd 1, and on in containerd 2 and in Docker.
            "enable_unprivileged_ports": True,
            "enable_unprivileged_icmp": True,
            "netns_mounts_under_state_dir": True,
            "disable_cgroup": not layout.cgroups,
            "disable_apparmor": bool(user_namespace.entered()),  # only root may load a profile
        },
        f"{_CRI}.containerd": {"snapshotter": snapshotter(layout.home)},
        f"{_CRI}.cni": {"bin_dir": cni_folder(), "conf_dir": layout.cni},
        f"{_CRI}.registry": {"config_path": layout.registries},
        # Version 2.1 would pull through a service that cannot unpack for the native snapshotter.
        'plugins."io.containerd.cri.v1.images"': {"use_local_image_pull": True},
    }
    for name, handler in ({"runc": Handler()} | settings.runtimes).items():
        table = f"{_CRI}.containerd.runtimes.{name}"
        tables[table] = {"runtime_type": handler.type}
        if handler.type == Handler().type:
            tables[f"{table}.options"] = {"Root": layout.run / name, "BinaryName": handler.binary}
    return tables


def _hosts(host: str, registry: ImageRegistry) -> _Tables:
    # From version 1.7 on, any word of TLS makes containerd try it first, even on an `http` URL.
    trust: dict[str, object] = {"skip_verify": True} if registry.skip_verify else {}
    trust |= {"ca": registry.ca_file} if registry.ca_file else {}
    own = {"server": f"http://{host}"} if registry.plain_http else trust
    pulls = {"capabilities": ["pull", "resolve"]}
    mirrors = {
        f"host.{_value(url)}": (trust if url.lower().startswith("https:") else {}) | pulls
        for url in registry.mirrors
    }
    return {"": own, "host": {}} | mirrors  # some versions refuse a file without a `host` table


def _toml(tables: _Tables) -> str:
    lines = []
    for table, settings in tables.items():
        lines += [f"[{table}]"] if table else []
        lines += [f"{key} = {_value(value)}" for key, value in settings.items()]
    return "\n".join([*lines, ""])


def _value(value: object) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)
