"""Encrypting secrets at rest, under keys derived from the installation's secret."""

import base64

from cryptography.fernet import Fernet
from django.utils.crypto import salted_hmac


def sealer(purpose: str, owner: str) -> Fernet:
    """What is sealed for one purpose and owner opens for no other."""
    derived = salted_hmac(f"veritally.{purpose}", owner, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(derived))
