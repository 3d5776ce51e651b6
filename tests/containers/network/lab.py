"""A real node with pods to send from and to, and a neighbour on a link of its own."""

import contextlib
import json
from dataclasses import dataclass

from dnslib import DNSRecord

from tests.containers.conftest import isolated_service
from tests.support.images import docker_archive
from tests.support.namespaces import ApiInside, Echoes, Namespace, namespace_with, new_namespace
from tests.support.objects import container, is_ready, pod
from tests.support.services import SERVICES, SLICES, endpoint, endpoint_slice, service
from tests.support.waiting import eventually

NODE_ADDRESS, NEIGHBOUR_ADDRESS, GATEWAY = "192.0.2.1", "192.0.2.2", "10.244.0.1"
PORT, OTHER_PORT = 8080, 9090
MODES = ("nftables", "iptables")


@dataclass
class Pod:
    net: Namespace
    ip: str
    endpoint: dict


class Lab(contextlib.ExitStack):
    """The node has no default route, and the neighbour has none to the pods."""

    def __init__(self, folder, service=isolated_service):
        super().__init__()
        self.folder = folder
        self.node = self.enter_context(service(folder / "state"))
        self.host = Namespace(self.node.prefix[-1].removeprefix("--net="))
        self.neighbour = self.enter_context(new_namespace())
        self.echoes = self.enter_context(Echoes())
        self.host.connect(self.neighbour, "uplink", f"{NODE_ADDRESS}/24", f"{NEIGHBOUR_ADDRESS}/24")
        self.echoes.serve(self.neighbour, "neighbour", PORT)
        self.pods = {}

    def up(self, *flags, mode="", node_ports=(), documents=(), **options):
        proxy = {"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"}
        (resolv_conf := self.folder / "resolv.conf").write_text(f"nameserver {NEIGHBOUR_ADDRESS}")
        kubelet = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
        proxy |= {"mode": mode} | ({"nodePortAddresses": node_ports} if node_ports else {})
        documents = [proxy, kubelet | {"resolvConf": str(resolv_conf)}, *documents]
        config = self.folder / "config.yaml"
        config.write_text("\n---\n".join(map(json.dumps, documents)))
        result = self.node.up("--runtime=containerd", f"--config={config}", *flags, **options)
        if not result.returncode:
            self.api = self.enter_context(
                contextlib.closing(ApiInside(self.host, self.node.kubeconfig))
            )
        return result

    def log(self):
        text = (self.node.state_dir / "kubeling.log").read_text()
        assert "Traceback" not in text
        return text

    def load_image(self, node=None):
        (self.folder / "app.tar").write_bytes(docker_archive("app:1"))
        (node or self.node).kubeling("images", "load", self.folder / "app.tar")

    def start_pods(self, *names, namespace="default", on=None, ports=(), **spec):
        """Each answers on two ports, of which the first is named `echo`."""
        path = f"/api/v1/namespaces/{namespace}/pods"
        main = container(ports=[{"name": "echo", "containerPort": PORT}, *ports])
        for name in names:
            self.api.post(path, pod(name, labels={"app": name}, containers=[main], **spec)).ok()
        for name in names:
            eventually(lambda name=name: is_ready(self.api.get(f"{path}/{name}").ok()))
            stored = self.api.get(f"{path}/{name}").ok()
            ip, node = stored["status"]["podIP"], stored["spec"]["nodeName"]
            network = namespace_with((on or self.node).state_dir, ip)
            self.pods[name] = Pod(network, ip, endpoint(ip, node))
            for port in (PORT, OTHER_PORT):
                self.echoes.serve(self.pods[name].net, name, port)
        return [self.pods[name] for name in names]

    def expose(self, name, *endpoints, **spec):
        self.point(name, *endpoints)
        return self.api.post(SERVICES, service(name, **spec)).ok()["spec"]

    def point(self, name, *endpoints, port=PORT):
        body = endpoint_slice(name, endpoints, port)
        self.api.patch(f"{SLICES}/{name}", body, "apply", fieldManager="tests").ok()

    def balancer_of(self, name):
        def ingress():
            return self.api.get(f"{SERVICES}/{name}").ok()["status"]["loadBalancer"].get("ingress")

        return eventually(ingress)[0]["ip"]


def lands(client, address, port, *expected, protocol="tcp", tries=None):
    """Waits until questions get just these answers: servers' names, REFUSED or DROPPED."""
    tries = tries or (1 if len(expected) == 1 else 30)

    def check():
        seen = set()
        for _ in range(tries):
            seen.add(client.reaches(address, port, protocol))
            assert seen <= set(expected), f"{address}:{port} gave {seen}, not {expected}"
        assert seen == set(expected), f"{address}:{port} gave only {seen}"
        return True

    eventually(check, seconds=20)


def fetch(client, address, port, path):
    """The status and the body of a page. The status is 0 if nothing listens."""
    with client.socket() as link:
        link.settimeout(20)
        if link.connect_ex((address, port)):
            return 0, ""
        link.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        head, _, body = link.makefile().read().partition("\n\n")
    return int(head.split()[1]), body


def look_up(client, name, server="10.96.0.10"):
    """The addresses that cluster DNS gives, or None if it is silent."""
    with client.socket("udp") as link, contextlib.suppress(TimeoutError):
        link.settimeout(0.4)
        link.sendto(DNSRecord.question(name).pack(), (server, 53))
        return [str(record.rdata) for record in DNSRecord.parse(link.recv(512)).rr]
    return None
