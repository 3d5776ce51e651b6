"""What every controller is built on: a key goes in, a plan comes out, and the plan is carried out.

A controller makes the cluster match what its objects ask for. It is never told *what* changed, only
that some key may need attention. It then looks at how things stand and says what is missing. That
is why changes may be merged or repeated, and why a restart does no harm.

This is a whole controller. It keeps a ConfigMap named `welcome` in every namespace:

    class WelcomeController(Controller[str]):  # its keys are the names of namespaces
        name = "welcome-controller"
        identity = add_on_identity("welcome")  # Kubernetes has no user and no role for it

        def __init__(self, manager: Manager) -> None:
            super().__init__(manager)
            # Which key does a change to each kind of object wake?
            self._namespaces = self.watch(NAMESPACES, lambda namespace: [name_of(namespace)])
            self._config_maps = self.watch(CONFIG_MAPS, lambda each: [namespace_of(each)])

        def plan(self, key: str, now: float) -> Plan:
            namespace = self._namespaces.get(("", key))
            if namespace is None or is_terminating(namespace):
                return NOTHING_TO_DO
            if self._config_maps.get((key, "welcome")):
                return NOTHING_TO_DO
            welcome = {"metadata": {"namespace": key, "name": "welcome"}}
            return Plan([Create(CONFIG_MAPS, welcome)])

One entry in `controllers/catalog.py` makes a cluster run it. It needs no code for errors, since the
queue retries a key that fails.

The trap for every controller is that it reads from informers, which lag behind the API server.
Three things guard against that. An `Update` fails if its object has changed. A key is not planned
again until the informers show its own last writes. And a `Confirm` step asks the server itself
before a step that cannot be undone.

Read in this order:

1. `plan.py`: what a controller can decide.
2. `controller.py`: from a change to a key to a plan.
3. `execution.py`: from a plan to requests.
4. `expectations.py`: waiting until the informers show those writes.
5. `queue.py`: workers, retries and timers.
6. `manager.py`: what all components share, and how they start and stop.
7. `events.py`, `lazy_start.py` and `outages.py`, when you need them.

Upstream: each controller has its own copy of this loop, such as `processNextWorkItem`, in
pkg/controller/replicaset. The controller-runtime library shares one, as we do.
Differs: a Go controller sends requests as it goes. Ours return their steps as data.
"""
