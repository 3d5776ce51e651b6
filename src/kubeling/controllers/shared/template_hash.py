"""The short hash by which a revision of a pod template is named."""

from kubeling.machinery.names import SAFE_ALPHABET

_FNV_BASIS, _FNV_PRIME = 0x811C9DC5, 0x01000193
_ESCAPED_BY_GO = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def template_hash(json: bytes, collisions: int) -> str:
    """FNV-1 of the JSON as Go writes it, so a StatefulSet's revisions get Kubernetes' names."""
    digest = _FNV_BASIS
    for byte in f"{json.decode().translate(_ESCAPED_BY_GO)}{collisions}".encode():
        digest = (digest * _FNV_PRIME & 0xFFFFFFFF) ^ byte
    return "".join(SAFE_ALPHABET[ord(digit) % len(SAFE_ALPHABET)] for digit in str(digest))
