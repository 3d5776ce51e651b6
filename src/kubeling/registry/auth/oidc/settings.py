"""The AuthenticationConfiguration document: whose tokens count, and what an anonymous client gets.

Upstream: `AuthenticationConfiguration`, in
staging/src/k8s.io/apiserver/pkg/apis/apiserver/v1/types.go.
Differs: there are no egress selectors.
"""

import re
import ssl
from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import field

from kubeling.cel import BOOL, CompileError, Program
from kubeling.machinery import names
from kubeling.machinery.settings import BadSetting, Settings
from kubeling.machinery.urls import parse_url
from kubeling.registry.auth.authentication import ISSUER
from kubeling.registry.auth.oidc.expressions import about_claims, about_user
from kubeling.transport.tls import verifying_context

_MOST_ISSUERS = 64
_RESERVED_DOMAIN = re.compile(r"([^/]*\.)?(kubernetes|k8s)\.io/")
_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


class Issuer(Settings, frozen=True):
    url: str
    audiences: tuple[str, ...] = ()
    audience_match_policy: Literal["", "MatchAny"] = ""
    discovery_url: str = field(default="", name="discoveryURL")
    certificate_authority: str = ""
    egress_selector_type: str = ""

    def __post_init__(self) -> None:
        _check_url("url", self.url)
        if self.url == ISSUER:
            raise BadSetting("url", "is the issuer of the cluster's own ServiceAccount tokens")
        if self.discovery_url:
            _check_url("discoveryURL", self.discovery_url)
            if self.discovery_url.rstrip("/") == self.url.rstrip("/"):
                raise BadSetting("discoveryURL", "must differ from url")
        if not self.audiences or not all(self.audiences):
            raise BadSetting("audiences", "at least one is required, and none may be empty")
        _check_unique("audiences[{}]", self.audiences)
        if len(self.audiences) > 1 and not self.audience_match_policy:
            raise BadSetting("audienceMatchPolicy", "must be MatchAny for several audiences")
        if self.egress_selector_type:
            raise BadSetting("egressSelectorType", "Kubeling has no egress selectors; remove it")
        try:
            self.tls()
        except (ValueError, TypeError, ssl.SSLError):
            complaint = "must hold certificates in PEM, and not a file's name or base64"
            raise BadSetting("certificateAuthority", complaint) from None

    def tls(self) -> ssl.SSLContext | None:
        """None stands for the machine's authorities. Text between certificates is skipped."""
        if not self.certificate_authority:
            return None
        if not (certificates := _CERTIFICATE.findall(self.certificate_authority)):
            raise ValueError  # an empty text would mean the machine's authorities too
        return verifying_context("\n".join(certificates))


class ClaimOrExpression(Settings, frozen=True):
    claim: str = ""
    expression: str = ""

    def __post_init__(self) -> None:
        if self.claim and self.expression:
            raise BadSetting("", "takes a claim or an expression, but not both")
        if self.expression:
            _compiled("expression", about_claims, self.expression)


class PrefixedClaimOrExpression(ClaimOrExpression, frozen=True):
    prefix: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.claim and self.prefix is None:
            raise BadSetting("prefix", 'required with a claim; write "" for none')
        if self.expression and self.prefix is not None:
            raise BadSetting("prefix", "goes only with a claim")


class ExtraMapping(Settings, frozen=True):
    key: str
    value_expression: str

    def __post_init__(self) -> None:
        if complaints := names.domain_prefixed_path(self.key):
            raise BadSetting("key", complaints[0])
        if self.key != self.key.lower():
            raise BadSetting("key", "must be in lower case")
        if _RESERVED_DOMAIN.match(self.key):
            raise BadSetting("key", "k8s.io, kubernetes.io and their subdomains are reserved")
        _compiled("valueExpression", about_claims, self.value_expression)


class ClaimMappings(Settings, frozen=True):
    username: PrefixedClaimOrExpression
    groups: PrefixedClaimOrExpression = PrefixedClaimOrExpression()
    uid: ClaimOrExpression = ClaimOrExpression()
    extra: tuple[ExtraMapping, ...] = ()

    def __post_init__(self) -> None:
        if not (self.username.claim or self.username.expression):
            raise BadSetting("username", "needs a claim or an expression")
        _check_unique("extra[{}].key", [each.key for each in self.extra])


class ClaimValidationRule(ClaimOrExpression, frozen=True):
    required_value: str = ""
    message: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.expression:
            _check_condition(about_claims, self.expression)
            if self.required_value:
                raise BadSetting("requiredValue", "goes only with a claim")
        elif not self.claim:
            raise BadSetting("", "needs a claim or an expression")
        elif self.message:
            raise BadSetting("message", "goes only with an expression")


class UserValidationRule(Settings, frozen=True):
    expression: str
    message: str = ""

    def __post_init__(self) -> None:
        _check_condition(about_user, self.expression)


class JwtSettings(Settings, frozen=True):
    issuer: Issuer
    claim_mappings: ClaimMappings
    claim_validation_rules: tuple[ClaimValidationRule, ...] = ()
    user_validation_rules: tuple[UserValidationRule, ...] = ()

    def __post_init__(self) -> None:
        on_claims = [each.expression for each in self.claim_validation_rules]
        on_user = [each.expression for each in self.user_validation_rules]
        claims = [each.claim for each in self.claim_validation_rules]
        _check_unique("claimValidationRules[{}].claim", claims)
        _check_unique("claimValidationRules[{}].expression", on_claims)
        _check_unique("userValidationRules[{}].expression", on_user)

        # Many providers let anybody enter any address, and only mark those that were confirmed.
        username = self.claim_mappings.username.expression
        extra = [each.value_expression for each in self.claim_mappings.extra]
        heeds_mark = any(_reads(each, "email_verified") for each in (username, *extra, *on_claims))
        if _reads(username, "email") and not heeds_mark:
            raise BadSetting(
                "claimMappings.username.expression",
                "uses claims.email, so it, an extra or a claim validation rule must use "
                "claims.email_verified",
            )


class AnonymousCondition(Settings, frozen=True):
    path: str = ""


class Anonymous(Settings, frozen=True):
    enabled: bool = False
    conditions: tuple[AnonymousCondition, ...] = ()

    def __post_init__(self) -> None:
        if self.conditions and not self.enabled:
            raise BadSetting("conditions", "need `enabled: true`")

    def admits(self, path: str) -> bool:
        return any(each.path == path for each in self.conditions) or (
            self.enabled and not self.conditions
        )


class AuthenticationConfiguration(Settings, frozen=True):
    jwt: tuple[JwtSettings, ...] = ()
    anonymous: Anonymous = Anonymous(enabled=True)

    def __post_init__(self) -> None:
        if len(self.jwt) > _MOST_ISSUERS:
            raise BadSetting("jwt", f"may have at most {_MOST_ISSUERS} items")
        issuers = [each.issuer for each in self.jwt]
        _check_unique("jwt[{}].issuer.url", [each.url for each in issuers])
        _check_unique("jwt[{}].issuer.discoveryURL", [each.discovery_url for each in issuers])


def _check_url(path: str, text: str) -> None:
    try:
        url = parse_url(text)
    except ValueError as error:
        raise BadSetting(path, str(error)) from None
    if url.scheme != "https":
        raise BadSetting(path, "must begin with https://")
    if url.user is not None or url.query or url.fragment:
        raise BadSetting(path, "must have no user, password, query or fragment")


def _check_unique(path: str, values: Iterable[str]) -> None:
    """`path` has `{}` for the index. A value that is empty was left out."""
    seen = set()
    for index, value in enumerate(values):
        if value and value in seen:
            raise BadSetting(path.format(index), f"{value!r} is given twice")
        seen.add(value)


def _compiled(path: str, compile_: Callable[[str], Program], source: str) -> Program:
    try:
        return compile_(source)
    except CompileError as error:
        raise BadSetting(path, f"compilation failed: {error}") from None


def _check_condition(compile_: Callable[[str], Program], source: str) -> None:
    if _compiled("expression", compile_, source).type != BOOL:
        raise BadSetting("expression", "must evaluate to bool")


def _reads(source: str, claim: str) -> bool:
    return bool(source) and about_claims(source).selects("claims", claim)
