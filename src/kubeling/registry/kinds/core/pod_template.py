"""PodTemplate: a pod template that is stored by itself. No controller acts on it.

Upstream: pkg/registry/core/podtemplate/strategy.go.
"""

from msgspec.structs import replace

from kubeling.machinery.objects import Object, dig
from kubeling.machinery.resources import POD_TEMPLATES
from kubeling.registry.kinds.apps.workload import labels_text, template_columns
from kubeling.registry.kinds.pod.spec import check_template
from kubeling.registry.kinds.pod.templates import prepare_template
from kubeling.registry.rest.columns import NAME, Column
from kubeling.registry.rest.kind import Deletion, Kind
from kubeling.rules.template_defaults import TEMPLATE_DEFAULTS


def _pod_labels(obj: Object, _: float) -> str:
    return labels_text(dig(obj, "template", "metadata", "labels"))


POD_TEMPLATE = Kind(
    POD_TEMPLATES,
    defaults=TEMPLATE_DEFAULTS,
    prepare=lambda obj, old, request: prepare_template(obj, old, request, "template"),
    validate=lambda root: check_template(root["template"]),
    generation=("template",),
    columns=[
        NAME,
        *(replace(column, wide=False) for column in template_columns()[:2]),
        Column("Pod Labels", _pod_labels),
    ],
    deletion=Deletion(returns_object=True),
)
