"""Says whom a claim that asks for more room is waiting for.

When a claim's request grows, its CSI driver's resizer grows the volume. If the driver has no
resizer, nothing happens and nothing says why. So this controller records an `ExternalExpanding`
event, and does no more. Claims of the built-in class are grown by `local_storage.py`.

Upstream: `expandController`, in pkg/controller/volume/expand.
Differs: Kubernetes also grows the volumes of its in-tree plugins here.
"""

from kubeling.client.identity import controller_identity
from kubeling.machinery.objects import Key, Object, annotations_of, dig, key_of
from kubeling.machinery.quantity import parse_quantity
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Plan
from kubeling.rules.local_storage import LOCAL_PROVISIONER
from kubeling.rules.volume_matching import PROVISIONER
from kubeling.rules.volumes import requested_storage

_WAITING = "waiting for an external controller to expand this PVC"


class ExpansionController(Controller[Key]):
    name = "persistentvolume-expander-controller"
    identity = controller_identity("expand-controller")
    event_source = "volume_expand"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._claims = manager.informer(PERSISTENT_VOLUME_CLAIMS)
        self._claims.on_change(self._on_claim)

    def plan(self, key: Key, now: float) -> Plan:
        claim = self._claims.get(key)
        size = dig(claim, "status", "capacity", "storage")
        if claim and size and parse_quantity(size) < requested_storage(claim):
            return Plan([Event(claim, "ExternalExpanding", _WAITING)])
        return NOTHING_TO_DO

    def _on_claim(self, old: Object | None, new: Object | None) -> None:
        is_built_in = new and annotations_of(new).get(PROVISIONER) == LOCAL_PROVISIONER
        if old and new and not is_built_in and requested_storage(old) < requested_storage(new):
            self.queue.add(key_of(new))
