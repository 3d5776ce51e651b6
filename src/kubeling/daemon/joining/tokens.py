"""Join tokens: where a cluster is, how to recognize it, and proof that the bearer may join it.

Upstream: the three arguments of `kubeadm join`: an address, `--token` and
`--discovery-token-ca-cert-hash`. See cmd/kubeadm/app/discovery/token.
"""

import ipaddress
import re
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from kubeling.machinery.setup_error import SetupError
from kubeling.rules import joining

PUBLIC_NAMESPACE = "kube-public"

_ADDRESS_FORM = re.compile(r"(?:[a-zA-Z0-9.-]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}")


class JoinToken(NamedTuple):
    """Written `BEARER@HOST:PORT,...@PIN`."""

    bearer: str
    """An ordinary bootstrap token, which Kubernetes' own kubelet takes too."""
    servers: list[str]
    pin: str
    """The fingerprint of the cluster's authority."""

    @classmethod
    def parse(cls, text: str) -> Self:
        bearer, listed, pin = (*text.strip().split("@", 2), "", "")[:3]
        if not (
            joining.TOKEN_FORM.fullmatch(bearer)
            and all(map(is_address, listed.split(",")))
            and re.fullmatch("[0-9a-f]{64}", pin)
        ):
            fix = "copy the line that `kubeling token` prints"
            raise SetupError(f"that is not a whole token; {fix}")
        return cls(bearer, [f"https://{address}" for address in listed.split(",")], pin)

    def __str__(self) -> str:
        listed = ",".join(url.removeprefix("https://") for url in self.servers)
        return f"{self.bearer}@{listed}@{self.pin}"


def is_address(text: str) -> bool:
    """Whether the text has the form `HOST:PORT`."""
    return bool(_ADDRESS_FORM.fullmatch(text)) and 0 < int(text.rpartition(":")[2]) < 65536


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
