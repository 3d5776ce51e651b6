"""What a pod is called, and how it looks others up: its host name, hosts file and resolver.

A pod in `shop` reaches the Service `db` by that short name because its `/etc/resolv.conf` names the
cluster's DNS server, and has `shop.svc.cluster.local` first among its search domains.

Upstream: `GetPodDNS`, in pkg/kubelet/network/dns, and `ensureHostsFile`, in
pkg/kubelet/kubelet_pods.go.
"""

from collections.abc import Iterable
from pathlib import Path

from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.machinery.objects import EMPTY, Object, name_of, namespace_of
from kubeling.runtime.protocol import Resolver, RuntimeFailure

_HOSTS, _RESOLV_CONF = Path("/etc/hosts"), Path("/etc/resolv.conf")
_BEHIND_SYSTEMD = Path("/run/systemd/resolve/resolv.conf")
_SYSTEMD_STUB = "127.0.0.53"
_MOST_SERVERS, _MOST_SEARCHES, _LONGEST_HOST_NAME = 3, 32, 64
_WELL_KNOWN_HOSTS = (
    ("127.0.0.1", "localhost"),
    ("::1", "localhost ip6-localhost ip6-loopback"),
    ("fe00::0", "ip6-localnet"),
    ("fe00::0", "ip6-mcastprefix"),
    ("fe00::1", "ip6-allnodes"),
    ("fe00::2", "ip6-allrouters"),
)


def host_name(pod: Object, settings: KubeletConfiguration) -> str:
    """Empty for a pod on the host's network, which keeps the machine's name."""
    if pod["spec"].get("hostNetwork"):
        return ""
    names = _names(pod, settings)
    name = names[0] if pod["spec"].get("setHostnameAsFQDN") else names[-1]
    if len(name) > _LONGEST_HOST_NAME:
        limits = f"{_LONGEST_HOST_NAME} characters is the max, {len(name)} characters requested"
        raise RuntimeFailure("CreatePodSandboxError", f"FQDN {name} is too long ({limits})")
    return name


def hosts_file(pod: Object, settings: KubeletConfiguration) -> str:
    """The text of the pod's `/etc/hosts`."""
    if pod["spec"].get("hostNetwork"):
        text = "# Kubernetes-managed hosts file (host network).\n" + _read(_HOSTS)
    else:
        own = (pod["status"]["podIP"], *_names(pod, settings))
        text = "# Kubernetes-managed hosts file.\n" + _rows([*_WELL_KNOWN_HOSTS, own])
    if aliases := pod["spec"].get("hostAliases"):
        rows = ((alias["ip"], *alias.get("hostnames", ())) for alias in aliases)
        text += "\n# Entries added by HostAliases.\n" + _rows(rows)
    return text


def resolver(pod: Object, settings: KubeletConfiguration) -> Resolver:
    """What `dnsPolicy` gives, with `dnsConfig` added to it."""
    spec, domain = pod["spec"], settings.cluster_domain
    policy, on_host = spec["dnsPolicy"], spec.get("hostNetwork", False)
    base = Resolver() if policy == "None" else _machine_resolver(settings, on_host)
    in_cluster = policy == "ClusterFirstWithHostNet" or (policy == "ClusterFirst" and not on_host)
    if in_cluster and settings.cluster_dns:
        own = [f"{namespace_of(pod)}.svc.{domain}", f"svc.{domain}", domain] if domain else []
        base = Resolver(settings.cluster_dns, [*own, *base.searches], ["ndots:5"])
    asked = spec.get("dnsConfig", EMPTY)
    options = {option.partition(":")[0]: option for option in base.options}
    for option in asked.get("options", ()):
        options[option["name"]] = ":".join(filter(None, (option["name"], option.get("value"))))
    servers = list(dict.fromkeys([*base.servers, *asked.get("nameservers", ())]))
    searches = list(dict.fromkeys([*base.searches, *asked.get("searches", ())]))
    return Resolver(servers[:_MOST_SERVERS], searches[:_MOST_SEARCHES], list(options.values()))


def _names(pod: Object, settings: KubeletConfiguration) -> list[str]:
    """The fully qualified name, if the pod has a subdomain, and then the short one."""
    short = pod["spec"].get("hostname") or name_of(pod)[:63].rstrip("-.")
    if subdomain := pod["spec"].get("subdomain"):
        return [f"{short}.{subdomain}.{namespace_of(pod)}.svc.{settings.cluster_domain}", short]
    return [short]


def _rows(rows: Iterable[Iterable[str]]) -> str:
    return "".join("\t".join(row) + "\n" for row in rows)


def _machine_resolver(settings: KubeletConfiguration, on_host: bool) -> Resolver:
    if settings.resolv_conf is not None:
        return _parse(_read(Path(settings.resolv_conf))) if settings.resolv_conf else Resolver()
    found = _parse(_read(_RESOLV_CONF))
    # That address is the machine's own loopback, which a pod with its own network cannot reach.
    if list(found.servers) == [_SYSTEMD_STUB] and not on_host and _BEHIND_SYSTEMD.exists():
        return _parse(_read(_BEHIND_SYSTEMD))
    return found


def _parse(text: str) -> Resolver:
    servers, searches, options = [], [], []
    for line in text.splitlines():
        match line.split():
            case ["nameserver", address, *_]:
                servers.append(address)
            case ["search", *domains]:
                searches = [domain.removesuffix(".") for domain in domains if domain != "."]
            case ["options", *words]:
                options += words
    return Resolver(servers, searches, options)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError as error:
        if isinstance(error, FileNotFoundError) and path in (_HOSTS, _RESOLV_CONF):
            return ""
        message = f"cannot read {path}: {error.strerror}"
        raise RuntimeFailure("CreatePodSandboxError", message) from None
