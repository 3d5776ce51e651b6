"""What the expressions of admission policies and of webhooks' match conditions may refer to.

All see `object`, `oldObject`, `request` and `namespaceObject`. A policy's also see its `params` and
its own `variables`, and all but messages may ask the `authorizer`. The same environment checks an
expression when its policy is written, and compiles it when a request comes.

Upstream: `Compiler` and `CompositedCompiler`, in
staging/src/k8s.io/apiserver/pkg/admission/plugin/cel.
"""

from collections.abc import Mapping
from functools import cached_property

from kubeling.cel import types
from kubeling.cel.errors import CompileError
from kubeling.cel.library.authorizer import AUTHORIZER, RESOURCE_CHECK
from kubeling.cel.program import Program
from kubeling.cel.types import BOOL, DYN, STRING, TIMESTAMP, Type, list_of, map_of, object_of
from kubeling.machinery.objects import Object
from kubeling.machinery.sharing import once_per_value

_MOST_PROGRAMS = 1024
_SCALARS = ("bool", "int", "uint", "double", "string", "bytes", "null_type")


def _object(name: str, texts: str = "", /, **others: Type) -> Type:
    return object_of(f"kubernetes.{name}", dict.fromkeys(texts.split(), STRING) | others)


_KIND = _object("GroupVersionKind", "group version kind")
_RESOURCE = _object("GroupVersionResource", "group version resource")
_REQUEST = _object(
    "AdmissionRequest",
    "subResource requestSubResource name namespace operation",
    kind=_KIND,
    requestKind=_KIND,
    resource=_RESOURCE,
    requestResource=_RESOURCE,
    userInfo=_object(
        "UserInfo", "username uid", groups=list_of(STRING), extra=map_of(list_of(STRING))
    ),
    dryRun=BOOL,
    options=DYN,
)
_CONDITION = _object(
    "NamespaceCondition", "status type message reason", lastTransitionTime=TIMESTAMP
)
_NAMESPACE = _object(
    "Namespace",
    metadata=_object(
        "NamespaceMetadata",
        "name generateName namespace UID resourceVersion",
        labels=map_of(STRING),
        annotations=map_of(STRING),
        creationTimestamp=TIMESTAMP,
        deletionTimestamp=TIMESTAMP,
        deletionGracePeriodSeconds=types.INT,
        generation=types.INT,
        finalizers=list_of(STRING),
    ),
    spec=_object("NamespaceSpec", finalizers=list_of(STRING)),
    status=_object("NamespaceStatus", "phase", conditions=list_of(_CONDITION)),
)
_AUTHORIZERS = {"authorizer": AUTHORIZER, "authorizer.requestResource": RESOURCE_CHECK}


class Environment:
    """Each method compiles one sort of expression, and raises CompileError with the whole reason.

    `spec` is a policy's, or empty for a webhook. Admission leaves the types of the object and the
    parameters open; only the policy's `status.typeChecking` gives them.
    """

    def __init__(self, spec: Object, subject: Type = DYN, params: Type = DYN) -> None:
        self._declared = spec.get("variables", ())
        self._given = {"object": subject, "oldObject": subject, "request": _REQUEST}
        self._given["namespaceObject"] = _NAMESPACE
        if "paramKind" in spec:
            self._given["params"] = params
        self._programs: dict[tuple[str, str], Program] = {}

    def condition(self, source: str) -> Program:
        return self._compiled("condition", source, _AUTHORIZERS, BOOL)

    def validation(self, source: str) -> Program:
        return self._compiled("validation", source, self._composed | _AUTHORIZERS, BOOL)

    def message(self, source: str) -> Program:
        return self._compiled("message", source, self._composed, STRING)

    def annotation(self, source: str) -> Program:
        scope = self._composed | _AUTHORIZERS
        return self._compiled("annotation", source, scope, STRING, types.NULL)

    def objection(self, source: str) -> str:
        """What keeps an expression from compiling, whatever its result; empty if nothing does."""
        try:
            Program(source, self._given | self._composed | _AUTHORIZERS)
        except CompileError as error:
            return str(error)
        return ""

    @cached_property
    def variables(self) -> list[Program | CompileError]:
        """The policy's variables, compiled in order. Each may use those before it."""
        compiled: list[Program | CompileError] = []
        known: dict[str, Type] = {}  # it grows, but an expression's types are checked at once
        scope = self._given | {"variables": object_of("kubernetes.variables", known)} | _AUTHORIZERS
        for variable in self._declared:
            try:
                compiled.append(_compile(variable["expression"], scope))
            except CompileError as error:
                compiled.append(error)
            known |= _type_by_name(variable, compiled[-1])
        return compiled

    @cached_property
    def _composed(self) -> dict[str, Type]:
        known: dict[str, Type] = {}
        for variable, compiled in zip(self._declared, self.variables, strict=True):
            known |= _type_by_name(variable, compiled)
        return {"variables": object_of("kubernetes.variables", known)} if self._declared else {}

    def _compiled(
        self, sort: str, source: str, more: Mapping[str, Type], *results: Type
    ) -> Program:
        if (sort, source) not in self._programs:
            program = _compile(source, {**self._given, **more})
            if program.type not in results:
                names = " ".join(result.name for result in results)
                wanted = f"one of [{names}]" if results[1:] else names
                raise CompileError(f"must evaluate to {wanted} but got {program.type}")
            if len(self._programs) >= _MOST_PROGRAMS:  # all webhooks share one environment
                self._programs.clear()
            self._programs[sort, source] = program
        return self._programs[sort, source]


@once_per_value
def environment_of(spec: Object) -> Environment:
    """The environment of a policy's spec. It is cached, and with it each compiled expression."""
    return Environment(spec)


def _compile(source: str, variables: Mapping[str, Type]) -> Program:
    try:
        return Program(source, variables)
    except CompileError as error:
        raise CompileError(f"compilation failed: {error}") from None


def _type_by_name(variable: Object, compiled: Program | CompileError) -> dict[str, Type]:
    type_ = _plain(compiled.type) if isinstance(compiled, Program) else DYN
    return {variable["name"]: type_} if variable["expression"].strip() else {}


def _plain(type_: Type) -> Type:
    """A variable keeps its type only as far as that is a scalar, a list or a map."""
    if type_.name in ("list", "map"):
        return Type(type_.name, tuple(map(_plain, type_.parameters)))
    scalar = type_.name.startswith("google.") or type_.name in _SCALARS
    return type_ if scalar else DYN
