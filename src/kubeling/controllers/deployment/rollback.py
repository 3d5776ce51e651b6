"""A rollback that is asked for by annotation, as the API before apps/v1 had it.

`kubectl rollout undo` does not use this. It copies the old template into the Deployment itself.

Upstream: pkg/controller/deployment/rollback.go.
"""

from collections.abc import Sequence

from kubeling.controllers.deployment import revisions
from kubeling.controllers.deployment.revisions import ROLLBACK_TO, revision_number
from kubeling.machinery.objects import (
    Object,
    annotations_of,
    name_of,
    updated,
    with_metadata,
    with_spec,
)
from kubeling.machinery.resources import DEPLOYMENTS
from kubeling.reconcile.events import Event
from kubeling.reconcile.plan import Step, Update


def roll_back(deployment: Object, sets: Sequence[Object]) -> list[Step]:
    """The steps of a rollback, if one is asked for. The annotation goes whatever the outcome."""
    asked = revisions.annotated_number(deployment, ROLLBACK_TO)
    if asked is None or deployment["spec"].get("paused"):
        return []
    numbered = {revision_number(each): each for each in sets}
    number = asked or max(sorted(numbered)[:-1], default=0)  # 0 asks for the last but one
    target = numbered.get(number) if number else None
    annotations = annotations_of(deployment)
    name = name_of(deployment)
    if target is None:
        message = f"Unable to find {'the revision to rollback to' if asked else 'last revision'}."
        outcome = Event(deployment, "DeploymentRollbackRevisionNotFound", message, warning=True)
    elif revisions.has_template(target, deployment):
        message = f'The rollback revision contains the same template as current deployment "{name}"'
        outcome = Event(deployment, "DeploymentRollbackTemplateUnchanged", message, warning=True)
    else:
        message = f'Rolled back deployment "{name}" to revision {number}'
        outcome = Event(deployment, "DeploymentRollback", message)
        own = updated(annotations, dict.fromkeys(revisions.copied_annotations(deployment)))
        annotations = own | revisions.copied_annotations(target)
        deployment = with_spec(deployment, template=revisions.template_of(target))
    done = with_metadata(deployment, annotations=updated(annotations, {ROLLBACK_TO: None}))
    return [Update(DEPLOYMENTS, done), outcome]
