"""Compiles the CEL rules that a schema declares under `x-kubernetes-validations`.

A rule such as `self.min <= self.max` is checked against the type that the schema gives to `self`,
so a misspelt field is found when the definition is written. A rule that does not compile is kept,
with the reason, for the validation of the definition to report.

Upstream: `Compile`, in staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel.
"""

from functools import partial

from kubeling import cel
from kubeling.machinery.objects import Object
from kubeling.machinery.sharing import once_per_value


class ValidationRule:
    """One rule. `test` and `message` are its programs, or None if absent or faulty."""

    def __init__(self, declared: Object, own_type: cel.Type) -> None:
        self.declared = declared
        self.optional = declared.get("optionalOldSelf", False)
        self.faults: dict[str, str] = {}
        """Why `rule` or `messageExpression` does not compile, by the name of that field."""
        variables = {
            "self": own_type,
            "oldSelf": cel.optional_of(own_type) if self.optional else own_type,
        }
        self.test = self._compiled("rule", variables, cel.BOOL)
        self.message = self.test and self._compiled("messageExpression", variables, cel.STRING)
        self.is_transition = self.test is not None and self.test.mentions("oldSelf")
        self.label: str = declared.get("message", "").strip() or declared["rule"].strip()

    def _compiled(
        self, name: str, variables: dict[str, cel.Type], result: cel.Type
    ) -> cel.Program | None:
        if not self.declared.get(name, "").strip():
            return None
        try:
            program = cel.Program(self.declared[name], variables)
        except cel.CompileError as error:
            subject = "" if name == "rule" else f"{name} "
            self.faults[name] = f"{subject}compilation failed: {error}"
            return None
        if program.type != result:
            subject = "cel expression" if name == "rule" else name
            self.faults[name] = f"{subject} must evaluate to a {result}"
            return None
        return program


def _compile_all(keywords: Object, *, is_resource: bool) -> list[ValidationRule]:
    own_type = cel.schema_type(keywords, resource_root=is_resource)
    declared = keywords["x-kubernetes-validations"]
    return [ValidationRule(each, own_type) for each in declared] if own_type else []


# Rules are compiled as their definition is validated. These caches keep them until it is served.
rules_of_resource = once_per_value(partial(_compile_all, is_resource=True))
rules_of_value = once_per_value(partial(_compile_all, is_resource=False))
