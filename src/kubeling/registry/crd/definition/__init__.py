"""The kind CustomResourceDefinition, and what makes a definition valid.

Whatever a definition says will be applied to every write of its objects, inside the API server. A
schema that is ambiguous, or a rule that takes minutes, must therefore be refused when the
definition is written, not found out later. That makes this one of the longest validations of any
kind.

Read `kind.py`, then `spec.py`, which hands each schema to `keywords.py`. That runs its own checks,
then those of `structure.py` and `rules.py`. `accessors.py`, `approval.py` and `warnings.py` are
small.

Upstream: `ValidateCustomResourceDefinition`, in
staging/src/k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation.
Differs: Kubernetes converts a definition to an internal form and validates that. Here the `v1`
object is validated as it is, and `spec.py` imitates the field paths of that form.
"""
