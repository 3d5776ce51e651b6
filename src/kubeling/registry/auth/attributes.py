"""The question that is put to authorizers, their answer, and the words of a refusal.

`kubectl logs web` becomes the verb `get` on the resource `pods`, the subresource `log` and the name
`web`. A URL that names no resource, such as `/healthz`, is asked about by its path.

Upstream: `AttributesRecord`, in staging/src/k8s.io/apiserver/pkg/authorization/authorizer.
Differs: there is no label selector, which neither the Node authorizer nor RBAC would read.
"""

from typing import NamedTuple

from msgspec import Struct

from kubeling.machinery import errors
from kubeling.machinery.resources import Resource
from kubeling.machinery.users import User
from kubeling.rules.rbac import Permission


class AuthorizationAttributes(Struct, frozen=True):
    """A request for a resource if `resource` is set, or else for `path`."""

    user: User
    verb: str
    path: str = ""
    group: str = ""
    version: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    field_selector: str = ""

    @property
    def permission(self) -> Permission:
        """What an RBAC rule must grant for this request."""
        if not self.resource and self.path:
            return Permission(self.verb, path=self.path)
        resource = f"{self.resource}/{self.subresource}" if self.subresource else self.resource
        return Permission(self.verb, self.group, resource, self.name)

    def refusal(self, reason: str = "") -> errors.Forbidden:
        cannot = f'User "{self.user.name}" cannot {self.verb}'
        because = f": {reason}" if reason else ""
        if not self.resource:
            return errors.Forbidden(f'forbidden: {cannot} path "{self.path}"{because}', {})
        what = self.permission.resource
        where = f'in the namespace "{self.namespace}"' if self.namespace else "at the cluster scope"
        why = f'{cannot} resource "{what}" in API group "{self.group}" {where}{because}'
        return errors.forbidden(Resource(f"{self.group}/", "", self.resource), self.name, why)


class Decision(NamedTuple):
    allowed: bool
    reason: str = ""
