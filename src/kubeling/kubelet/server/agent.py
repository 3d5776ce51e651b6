"""How the API server reaches a node whose kubelet is in the same process.

Upstream: none; kube-apiserver always calls a kubelet over HTTPS, even on its own machine.
"""

from kubeling.kubelet.server.local_node import LocalNode
from kubeling.transport.messages import HttpRequest, HttpResponse


class LocalAgent(LocalNode):
    """A `NodeAgent` that needs no connection."""

    async def serve(self, http: HttpRequest) -> HttpResponse:
        """Answers a request to `nodes/NAME/proxy`, which the API server has authorized."""
        from kubeling.kubelet.server.routes import answer

        self._check_reachable()
        return await answer(self, http)
