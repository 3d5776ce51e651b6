"""RuntimeClass."""

from kubeling.model import names
from kubeling.model.resources import RUNTIME_CLASSES
from kubeling.registry.checks import Field
from kubeling.registry.columns import AGE, NAME, Column, value_at
from kubeling.registry.kind import Kind
from kubeling.registry.kinds.pod.resources import check_requirements
from kubeling.registry.metadata_checks import check_labels


def _validate(runtime: Field) -> None:
    runtime["handler"].must_match(names.dns_label).immutable()
    overhead = runtime["overhead"]
    check_requirements(overhead.holding({"limits": overhead["podFixed"].value}))
    check_labels(runtime["scheduling"]["nodeSelector"])


RUNTIME_CLASS = Kind(
    RUNTIME_CLASSES,
    validate=_validate,
    columns=[NAME, Column("Handler", value_at("handler")), AGE],
    creates_on_update=True,
    updates_need_version=True,
)
KINDS = (RUNTIME_CLASS,)
