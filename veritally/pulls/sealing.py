"""Encrypting providers' admin keys at rest, under a key derived from the installation's secret."""

import base64

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac

from veritally.core.errors import Refused
from veritally.tenants.models import Tenant


def _fernet(tenant: Tenant) -> Fernet:
    derived = salted_hmac("veritally.pulls", tenant.chain_id, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(derived))


def seal(tenant: Tenant, key: str) -> str:
    return _fernet(tenant).encrypt(key.encode()).decode()


def unseal(tenant: Tenant, sealed: str) -> str:
    try:
        return _fernet(tenant).decrypt(sealed).decode()
    except InvalidToken:
        raise Refused(
            "The admin key cannot be decrypted, as the server's secret has changed. Enter it again."
        ) from None
