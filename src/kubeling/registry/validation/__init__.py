"""The checks that all kinds share, and the cursor that they are written with.

A refusal lists every wrong field with its path, such as `spec.ports[0].port`. A `Field` carries
that path, the stored value and the errors so far, so a rule takes one line.

Read checks.py first, then metadata.py, which applies to every object. The other modules each hold
the rules for one type that several groups use.

Upstream: the field package, in staging/src/k8s.io/apimachinery/pkg/util/validation/field.
Differs: one check serves creation and update, since a `Field` knows the old value. Validation stops
at 1,000 errors.
"""
