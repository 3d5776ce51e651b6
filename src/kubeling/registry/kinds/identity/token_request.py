"""TokenRequest: how a ServiceAccount gets a token that expires, as in `kubectl create token`.

The token is a signed JWT, and is not stored. It may be bound to a pod, a Secret or a node, whose
UID it then carries, so that it stops working when that object is gone.

Upstream: TokenREST, in pkg/registry/core/serviceaccount/storage/token.go.
"""

from kubeling.machinery import errors, field_errors
from kubeling.machinery.identities import account_user_name
from kubeling.machinery.names import generate_uid
from kubeling.machinery.objects import Object, filled, name_of, uid_of, with_metadata
from kubeling.machinery.resources import NODES, PODS, SECRETS, Resource
from kubeling.machinery.times import timestamp
from kubeling.registry.auth.authentication import ISSUER, PRIVATE_CLAIMS
from kubeling.registry.kinds.identity.replies import with_managers
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.special_kinds import Action
from kubeling.registry.validation.checks import Field, check_token_lifetime
from kubeling.rules.pods import node_of

_TOKEN_REQUESTS = Resource("authentication.k8s.io/v1", "TokenRequest", "tokenrequests")
_BINDABLE = {resource.kind: resource for resource in (PODS, SECRETS, NODES)}
PROJECTED_SECONDS = 3607
"""What a pod's own token asks for. It is granted a year, for programs that never read it again."""
_EXTENDED_SECONDS = 365 * 86400


def _validate(token_request: Field) -> None:
    check_token_lifetime(token_request["spec"]["expirationSeconds"])


async def _issue(registry: Registry, request: Request, body: Object) -> Object:
    from kubeling.pki.tokens import sign_token

    account = await registry.load(request)
    if account is None:
        raise errors.not_found(request.resource, request.name)
    _check_names_account(body["metadata"], account)
    spec = filled(body["spec"], audiences=[ISSUER])
    private = {"namespace": request.namespace, "serviceaccount": _reference(account)}
    if reference := spec.get("boundObjectRef"):
        private |= await _bindings(registry, request, reference)
    elif reference is not None:
        raise _cannot_bind(reference)
    now = int(registry.clock.now())
    expiry = promised = now + spec["expirationSeconds"]
    if "pod" in private and promised - now == PROJECTED_SECONDS and ISSUER in spec["audiences"]:
        private["warnafter"] = promised
        expiry = now + _EXTENDED_SECONDS
    claims = {
        "iss": ISSUER,
        "sub": account_user_name(*request.key),
        "aud": spec["audiences"],
        "jti": generate_uid(registry.random),
        "iat": now,
        "nbf": now,
        "exp": expiry,
        PRIVATE_CLAIMS: private,
    }
    request.annotate("authentication.kubernetes.io/issued-credential-id", f"JTI={claims['jti']}")
    token = sign_token(registry.keys.token_key, claims)
    body = with_managers(registry, request, body, _TOKEN_REQUEST)
    body = with_metadata(body, **_reference(account), creationTimestamp=timestamp(now))
    status = {"token": token, "expirationTimestamp": timestamp(promised)}
    return body | {"spec": spec, "status": status}


def _check_names_account(meta: Object, account: Object) -> None:
    name, uid = name_of(account), uid_of(account)
    if meta.get("name", name) != name:
        detail = "must match the service account name if specified"
        problem = field_errors.invalid("metadata.name", meta["name"], detail)
        raise errors.invalid(_TOKEN_REQUESTS, name, [problem])
    if meta.get("uid", uid) != uid:
        raise errors.conflict(
            _TOKEN_REQUESTS._replace(plural=_TOKEN_REQUESTS.kind),
            name,
            f"the UID in the token request ({meta['uid']}) does not match the UID of the service "
            f"account ({uid})",
        )


async def _bindings(registry: Registry, request: Request, reference: Object) -> Object:
    """The claims that name the object that a token is bound to."""
    resource = _BINDABLE.get(reference.get("kind", ""))
    if resource is None or reference.get("apiVersion", "").rpartition("/")[0]:
        raise _cannot_bind(reference)
    if not (name := reference.get("name")):
        raise errors.BadRequest("Name parameter required.")
    namespace = request.namespace if resource.namespaced else ""
    obj = await registry.load(registry.request(resource, namespace, name))
    if obj is None:
        raise errors.not_found(resource, name)
    claims = {resource.kind.lower(): _reference(obj)}
    if resource == PODS:
        claims |= _node_of_pod(registry, request, obj)
    if reference.get("uid", uid_of(obj)) != uid_of(obj):
        raise errors.conflict(
            resource._replace(plural=resource.kind),
            name,
            f"the UID in the bound object reference ({reference['uid']}) does not match the UID "
            "in record. The object might have been deleted and then recreated",
        )
    return claims


def _node_of_pod(registry: Registry, request: Request, pod: Object) -> Object:
    if pod["spec"].get("serviceAccountName") != request.name:
        raise errors.BadRequest(
            f'cannot bind token for serviceaccount "{request.name}" to pod running with different '
            "serviceaccount name."
        )
    if not (name := node_of(pod)):
        return {}
    node = registry.table(NODES).get(("", name))
    return {"node": _reference(node) if node else {"name": name}}


def _cannot_bind(reference: Object) -> errors.BadRequest:
    group, _, version = reference.get("apiVersion", "").rpartition("/")
    kind = reference.get("kind", "")
    return errors.BadRequest(f"cannot bind token to object of type {group}/{version}, Kind={kind}")


def _reference(obj: Object) -> Object:
    return {"name": name_of(obj), "uid": uid_of(obj)}


_DEFAULTS = {"authentication.v1.TokenRequestSpec": lambda s: filled(s, expirationSeconds=3600)}
_TOKEN_REQUEST = Kind(_TOKEN_REQUESTS, defaults=_DEFAULTS, validate=_validate)
TOKEN_ACTION = Action("token", _TOKEN_REQUEST, _issue, body_is_named=False)
