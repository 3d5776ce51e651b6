"""The three algorithms. Each puts a random nonce in front of what it has encrypted.

The nonce comes from the system, and not from the cluster's random numbers, which a seed repeats.

Upstream: the packages `aes` and `secretbox`, in
staging/src/k8s.io/apiserver/pkg/storage/value/encrypt.
"""

import os
from typing import Protocol

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import ciphers, padding
from cryptography.hazmat.primitives.ciphers import aead, algorithms, modes

_GCM_NONCE_BYTES, _BLOCK_BYTES = 12, 16


class Cipher(Protocol):
    """`place` says where the value is stored."""

    def encrypt(self, plain: bytes, place: bytes) -> bytes: ...

    def decrypt(self, encrypted: bytes, place: bytes) -> bytes:
        """Raises ValueError if the key is wrong or the value was changed, as far as it can tell."""


class AesGcm:
    """Only this one ties a value to its place, so that it cannot be copied to another object."""

    def __init__(self, key: bytes) -> None:
        self._cipher = aead.AESGCM(key)

    def encrypt(self, plain: bytes, place: bytes) -> bytes:
        nonce = os.urandom(_GCM_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, place)

    def decrypt(self, encrypted: bytes, place: bytes) -> bytes:
        nonce, rest = encrypted[:_GCM_NONCE_BYTES], encrypted[_GCM_NONCE_BYTES:]
        try:
            return self._cipher.decrypt(nonce, rest, place)
        except InvalidTag:
            raise ValueError from None


class AesCbc:
    """It authenticates nothing: once in 256 times, a wrong key gives noise and not an error."""

    def __init__(self, key: bytes) -> None:
        self._algorithm = algorithms.AES(key)
        self._padding = padding.PKCS7(8 * _BLOCK_BYTES)

    def encrypt(self, plain: bytes, place: bytes) -> bytes:
        nonce, padder = os.urandom(_BLOCK_BYTES), self._padding.padder()
        encryptor = ciphers.Cipher(self._algorithm, modes.CBC(nonce)).encryptor()
        padded = padder.update(plain) + padder.finalize()
        return nonce + encryptor.update(padded) + encryptor.finalize()

    def decrypt(self, encrypted: bytes, place: bytes) -> bytes:
        nonce, rest = encrypted[:_BLOCK_BYTES], encrypted[_BLOCK_BYTES:]
        decryptor = ciphers.Cipher(self._algorithm, modes.CBC(nonce)).decryptor()
        padded, unpadder = decryptor.update(rest) + decryptor.finalize(), self._padding.unpadder()
        return unpadder.update(padded) + unpadder.finalize()


class Secretbox:
    """XSalsa20 with Poly1305, which `cryptography` lacks."""

    def __init__(self, key: bytes) -> None:
        from nacl.secret import SecretBox

        self._box = SecretBox(key)

    def encrypt(self, plain: bytes, place: bytes) -> bytes:
        return bytes(self._box.encrypt(plain))

    def decrypt(self, encrypted: bytes, place: bytes) -> bytes:
        from nacl.exceptions import CryptoError

        try:
            return self._box.decrypt(encrypted)
        except CryptoError:
            raise ValueError from None


def cipher_for(provider: str, key: bytes) -> Cipher:
    if provider == "aesgcm":
        return AesGcm(key)
    return AesCbc(key) if provider == "aescbc" else Secretbox(key)
