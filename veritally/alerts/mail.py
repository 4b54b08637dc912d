"""Email, through the operator's mail server."""

import smtplib
from typing import Any
from urllib.parse import unquote, urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import EmailMessage
from django.core.mail.backends.smtp import EmailBackend
from django.core.validators import validate_email

from veritally.core.errors import InvalidInput, Refused, Unavailable

TIMEOUT_SECONDS = 10
_PORTS = {"smtp": 25, "smtp+tls": 587, "smtps": 465}


def server_options() -> dict[str, Any]:
    if not (settings.EMAIL_URL and settings.DEFAULT_FROM_EMAIL):
        raise Refused(
            "This server cannot send email yet. An operator sets VERITALLY_EMAIL_URL and VERITALLY_EMAIL_FROM.",
            code="no_mail_server",
        )
    try:
        url = urlsplit(settings.EMAIL_URL)
        usual_port = _PORTS[url.scheme]
        if not url.hostname:
            raise ValueError
        return {
            "host": url.hostname, "port": url.port or usual_port, "timeout": TIMEOUT_SECONDS,
            "username": unquote(url.username or ""), "password": unquote(url.password or ""),
            "use_tls": url.scheme == "smtp+tls", "use_ssl": url.scheme == "smtps",
        }  # fmt: skip
    except (KeyError, ValueError):
        raise Refused(
            "VERITALLY_EMAIL_URL is like smtp+tls://USER:PASSWORD@HOST:587, or starts with smtps:// or smtp://.",
            code="no_mail_server",
        ) from None


def check_recipient(address: str) -> None:
    """Only one, as a mail server may take a message for some recipients and refuse the rest."""
    try:
        validate_email(address)
    except ValidationError:
        raise InvalidInput("Give one email address. For several people, use a mailing list's.") from None
    server_options()


def send_mail(address: str, subject: str, body: str, message_id: str) -> None:
    headers = {"Message-ID": f"<{message_id}@veritally>", "Auto-Submitted": "auto-generated"}
    try:
        EmailMessage(subject, body, to=[address], headers=headers, connection=EmailBackend(**server_options())).send()
    except smtplib.SMTPRecipientsRefused as error:
        codes = [code for code, _ in error.recipients.values()]
        raise Unavailable(f"The mail server refused the recipient, answering {codes[0]}.") from None
    except smtplib.SMTPResponseException as error:
        raise Unavailable(f"The mail server answered {error.smtp_code}.") from None
    except OSError:
        raise Unavailable("The mail server could not be reached, or not securely.") from None
