"""PodTemplate."""

from kubeling.model.objects import Object, dig
from kubeling.model.resources import POD_TEMPLATES
from kubeling.registry.columns import NAME, Cell, Column
from kubeling.registry.kind import Deletion, Kind
from kubeling.registry.kinds.pod.defaults import TEMPLATE_DEFAULTS
from kubeling.registry.kinds.pod.spec import check_template


def labels_text(labels: dict[str, str] | None) -> str:
    return ",".join(sorted(f"{key}={value}" for key, value in (labels or {}).items())) or "<none>"


def _of_containers(field: str) -> Cell:
    return lambda obj, _: ",".join(c.get(field, "") for c in obj["template"]["spec"]["containers"])


def _pod_labels(obj: Object, _: float) -> str:
    return labels_text(dig(obj, "template", "metadata", "labels"))


POD_TEMPLATE = Kind(
    POD_TEMPLATES,
    defaults=TEMPLATE_DEFAULTS,
    validate=lambda root: check_template(root["template"]),
    generation=("template",),
    columns=[
        NAME,
        Column("Containers", _of_containers("name")),
        Column("Images", _of_containers("image")),
        Column("Pod Labels", _pod_labels),
    ],
    deletion=Deletion(returns_object=True),
)
