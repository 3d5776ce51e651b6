"""Carries out the actions of a pod's plan, and notes those that fail as setbacks."""

from kubeling.client.events import Event, Source
from kubeling.client.runner import Runner
from kubeling.kubelet.environment import api_variables, environment_of, expand
from kubeling.kubelet.planning import (
    FIRST_BACK_OFF,
    SANDBOX,
    Action,
    Remove,
    RunSandbox,
    Setback,
    Start,
    Stop,
    StopSandbox,
    longer,
)
from kubeling.model.objects import Object, name_of
from kubeling.runtime.protocol import Launch, Runtime, RuntimeFailure
from kubeling.runtime.state import PodRef, PodState, Sandbox


async def tear_down(runtime: Runtime, ref: PodRef, action: Action) -> None:
    """The actions that need no pod object."""
    match action:
        case Stop(container, kill_at):
            await runtime.stop_container(ref, container, kill_at)
        case StopSandbox(sandbox):
            await runtime.stop_sandbox(ref, sandbox)
        case Remove(container):
            await runtime.remove_container(ref, container)


class Actor:
    def __init__(
        self,
        runner: Runner,
        runtime: Runtime,
        pod: Object,
        node: Object,
        setbacks: dict[str, Setback],
    ) -> None:
        self._runner = runner
        self._runtime = runtime
        self._pod = pod
        self._node = node
        self._setbacks = setbacks

    async def act(self, action: Action, state: PodState) -> None:
        match action:
            case RunSandbox(attempt):
                await self._run_sandbox(attempt)
            case Start():
                await self._start(action, state)
            case _:
                await tear_down(self._runtime, PodRef.of(self._pod), action)

    def tell(self, container: str, reason: str, message: str, *, warning: bool = False) -> None:
        is_main = any(each["name"] == container for each in self._pod["spec"]["containers"])
        path = container and f"spec.{'containers' if is_main else 'initContainers'}{{{container}}}"
        event = Event(self._pod, reason, message, warning, path)
        self._runner.recorder.record(Source("kubelet", name_of(self._node)), event)

    async def _run_sandbox(self, attempt: int) -> None:
        try:
            await self._runtime.run_sandbox(self._pod, self._node, attempt)
        except RuntimeFailure as failure:
            message = f"Failed to create pod sandbox: {failure}"
            self.tell(SANDBOX, "FailedCreatePodSandBox", message, warning=True)
            self._note(SANDBOX, failure)
        else:
            self._setbacks.pop(SANDBOX, None)

    async def _start(self, start: Start, state: PodState) -> None:
        spec, name = start.spec, start.spec["name"]
        assert state.sandbox is not None
        try:
            await self._ensure_image(spec)
            await self._runtime.start_container(await self._launch(start, state.sandbox))
        except RuntimeFailure as failure:
            self.tell(name, "Failed", f"Error: {failure}", warning=True)
            self._note(name, failure, spec["image"])
        else:
            self._setbacks.pop(name, None)
            self.tell(name, "Created", f"Created container: {name}")
            self.tell(name, "Started", f"Started container {name}")

    async def _launch(self, start: Start, sandbox: Sandbox) -> Launch:
        spec = start.spec
        variables = await environment_of(self._runner.client, self._pod, self._node, spec)
        if self._runtime.has_files:
            variables = await api_variables(self._runner.client) | variables
        return Launch(
            self._pod,
            spec,
            sandbox,
            start.attempt,
            start.back_off,
            variables,
            command=[expand(word, variables) for word in spec.get("command", ())],
            arguments=[expand(word, variables) for word in spec.get("args", ())],
            mounts=[
                each | {"subPath": expand(each["subPathExpr"], variables)}
                if "subPathExpr" in each
                else each
                for each in spec.get("volumeMounts", ())
            ],
        )

    async def _ensure_image(self, spec: Object) -> None:
        name, image, policy = spec["name"], spec["image"], spec["imagePullPolicy"]
        if policy != "Always" and await self._runtime.has_image(image):
            self.tell(name, "Pulled", f'Container image "{image}" already present on machine')
        elif policy == "Never":
            message = f'Container image "{image}" is not present with pull policy of Never'
            raise RuntimeFailure("ErrImageNeverPull", message)
        else:
            self.tell(name, "Pulling", f'Pulling image "{image}"')
            await self._runtime.pull_image(image)
            self.tell(name, "Pulled", f'Successfully pulled image "{image}"')

    def _note(self, name: str, failure: RuntimeFailure, image: str = "") -> None:
        """Only pulls back off further and further. Anything else may be put right at any moment."""
        reason, message, delay = failure.reason, str(failure), FIRST_BACK_OFF
        before = self._setbacks.get(name)
        if reason == "ErrImagePull" and before and before.image == image:
            reason, delay = "ImagePullBackOff", longer(before.delay)
            message = f'Back-off pulling image "{image}": ErrImagePull: {message}'
        self._setbacks[name] = Setback(
            reason, message, self._runner.clock.now() + delay, delay, image
        )
