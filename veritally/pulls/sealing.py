"""Encrypting providers' admin keys at rest, under a key derived from the installation's secret."""

from cryptography.fernet import Fernet, InvalidToken

from veritally.core.errors import Refused
from veritally.tenants.models import Tenant
from veritally.tenants.sealing import sealer


def _fernet(tenant: Tenant) -> Fernet:
    return sealer("pulls", tenant.chain_id)


def seal(tenant: Tenant, key: str) -> str:
    return _fernet(tenant).encrypt(key.encode()).decode()


def unseal(tenant: Tenant, sealed: str) -> str:
    try:
        return _fernet(tenant).decrypt(sealed).decode()
    except InvalidToken:
        raise Refused(
            "The admin key cannot be decrypted, as the server's secret has changed. Enter it again."
        ) from None
