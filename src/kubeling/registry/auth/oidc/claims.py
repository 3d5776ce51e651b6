"""Makes a user of a verified token's claims, and holds both against the administrator's rules.

Upstream: `jwtAuthenticator.AuthenticateToken`, in
staging/src/k8s.io/apiserver/plugin/pkg/authenticator/token/oidc/oidc.go.
"""

from typing import Any

from kubeling.cel import EvaluationError, Program
from kubeling.machinery.identities import CREDENTIAL_ID
from kubeling.machinery.objects import Object
from kubeling.machinery.users import User
from kubeling.registry.auth.oidc.expressions import about_claims, about_user, as_variable
from kubeling.registry.auth.oidc.settings import (
    ClaimOrExpression,
    ClaimValidationRule,
    ExtraMapping,
    JwtSettings,
    PrefixedClaimOrExpression,
)
from kubeling.registry.auth.service_account_tokens import InvalidToken


def user_of(settings: JwtSettings, claims: Object) -> User:
    """Raises InvalidToken."""
    mappings, token = settings.claim_mappings, _Claims(claims)
    user = User(
        token.username(mappings.username),
        token.groups(mappings.groups),
        token.uid(mappings.uid),
        token.extra(mappings.extra),
    )
    for claim_rule in settings.claim_validation_rules:
        token.check(claim_rule)
    fields = {"username": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra}
    variables = {"user": as_variable(fields)}
    for rule in settings.user_validation_rules:
        program = about_user(rule.expression)
        _require(program, variables, "user info validation rule", rule.expression, rule.message)
    return user


class _Claims:
    def __init__(self, claims: Object) -> None:
        self._claims = claims
        self._variables = {"claims": as_variable(claims)}

    def username(self, mapping: PrefixedClaimOrExpression) -> str:
        if mapping.expression:
            if name := self._computed_text(mapping.expression, "username"):
                return name
            raise InvalidToken("oidc: empty username via CEL expression is not allowed")
        name = self._text(mapping.claim, "username claims")
        if not name:  # all such people would be one user
            raise InvalidToken(f'oidc: parse username claims "{mapping.claim}": claim is empty')
        if mapping.claim == "email" and self._claims.get("email_verified", True) is not True:
            raise InvalidToken("oidc: email not verified")
        return f"{mapping.prefix}{name}"

    def groups(self, mapping: PrefixedClaimOrExpression) -> tuple[str, ...]:
        if mapping.expression:
            return self._computed_texts(mapping.expression, "group")
        if not mapping.claim:
            return ()
        if mapping.claim not in self._claims and self._is_distributed(mapping.claim):
            why = "Kubeling does not fetch claims; have the issuer put the groups in the token"
            raise InvalidToken(f"oidc: could not expand distributed claims: {why}")
        if (groups := _as_texts(self._claims.get(mapping.claim))) is None:
            why = "it is neither a string nor a list of strings"
            raise InvalidToken(f'oidc: parse groups claim "{mapping.claim}": {why}')
        return tuple(f"{mapping.prefix}{group}" for group in groups)

    def uid(self, mapping: ClaimOrExpression) -> str:
        if mapping.expression:
            return self._computed_text(mapping.expression, "uid")
        return self._text(mapping.claim, "uid claim") if mapping.claim else ""

    def extra(self, mappings: tuple[ExtraMapping, ...]) -> dict[str, tuple[str, ...]]:
        extra = {m.key: self._computed_texts(m.value_expression, "extra") for m in mappings}
        if isinstance(token_id := self._claims.get("jti"), str) and token_id:
            extra[CREDENTIAL_ID] = (f"JTI={token_id}",)
        return {key: values for key, values in extra.items() if values}

    def check(self, rule: ClaimValidationRule) -> None:
        if source := rule.expression:
            what = "claim validation expression"
            _require(about_claims(source), self._variables, what, source, rule.message)
        elif rule.claim not in self._claims:
            raise InvalidToken(f"oidc: required claim {rule.claim} not present in ID token")
        elif (value := self._text(rule.claim, "claim")) != rule.required_value:
            raise InvalidToken(
                f"oidc: required claim {rule.claim} value does not match. "
                f"Got = {value}, want = {rule.required_value}"
            )

    def _is_distributed(self, claim: str) -> bool:
        """Whether the token says only where to fetch it, as Entra ID does for many groups."""
        elsewhere = self._claims.get("_claim_names")
        return isinstance(elsewhere, dict) and claim in elsewhere

    def _text(self, claim: str, what: str) -> str:
        if claim not in self._claims:
            raise InvalidToken(f'oidc: parse {what} "{claim}": claim not present')
        if not isinstance(value := self._claims[claim], str | None):
            raise InvalidToken(f'oidc: parse {what} "{claim}": it is not a string')
        return value or ""

    def _computed_text(self, source: str, field: str) -> str:
        what = f"{field} claim expression"
        if not isinstance(value := _evaluated(about_claims(source), self._variables, what), str):
            raise _failure(what, f"{what} must return a string")
        return value

    def _computed_texts(self, source: str, field: str) -> tuple[str, ...]:
        what = f"{field} claim expression"
        if (texts := _as_texts(_evaluated(about_claims(source), self._variables, what))) is None:
            raise _failure(what, "expression must return a string or a list of strings")
        return tuple(filter(None, texts))


def _as_texts(value: Any) -> list[str] | None:
    """One string stands for a list of it, and null for an empty list. None for anything else."""
    texts = [] if value is None else value if isinstance(value, list) else [value]
    return texts if all(isinstance(each, str) for each in texts) else None


def _require(program: Program, variables: Object, what: str, source: str, message: str) -> None:
    if _evaluated(program, variables, what) is not True:
        raise _failure(what, f"validation expression '{source}' failed: {message}")


def _evaluated(program: Program, variables: Object, what: str) -> Any:
    try:
        return program.evaluate(variables)
    except EvaluationError as error:
        raise _failure(what, str(error)) from None


def _failure(what: str, why: str) -> InvalidToken:
    return InvalidToken(f"oidc: error evaluating {what}: {why}")
