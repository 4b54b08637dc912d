"""An alert as each type of channel takes it. Users' text goes only where the receiver shows it as it is."""

import json
from html import escape
from typing import Any

from django.conf import settings
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables
from standardwebhooks import Webhook

from veritally.alerts import mail, network
from veritally.alerts.models import Channel, Delivery
from veritally.core.days import instant_text
from veritally.core.text import printable
from veritally.pulls.sealing import unseal

_OPEN = "Open in Veritally"
_MAX_CHARS = 2900  # Slack refuses a section of more than 3,000.


@sensitive_variables()
def send(delivery: Delivery) -> None:
    channel, tenant = delivery.channel, delivery.tenant
    address, message_id = unseal(tenant, channel.sealed_address), f"msg_{delivery.message_id.hex}"
    # A slug, unlike a name, can hold nothing that a mail reader would decode.
    heading, text = f"{delivery.title} ({tenant.slug})", printable(delivery.sentence)[:_MAX_CHARS]
    url = settings.PUBLIC_URL + delivery.link if settings.PUBLIC_URL else None
    if channel.type == Channel.Type.EMAIL:
        body = f"{text}\n\n{_OPEN}: {url}\n" if url else f"{text}\n"
        mail.send_mail(address, f"Veritally: {heading}", body, message_id)
    elif channel.type == Channel.Type.WEBHOOK:
        body, now = json.dumps(_event(delivery, url)), timezone.now()
        signature = Webhook(unseal(tenant, channel.sealed_secret)).sign(message_id, now, body)
        signed = {"id": message_id, "timestamp": str(int(now.timestamp())), "signature": signature}
        network.post(address, body.encode(), {f"webhook-{name}": value for name, value in signed.items()})
    else:
        layout = _for_slack if channel.type == Channel.Type.SLACK else _for_teams
        network.post(address, json.dumps(layout(heading, text, url)).encode(), {})


def _event(delivery: Delivery, url: str | None) -> dict[str, Any]:
    data = {"tenant": delivery.tenant.slug, "key": delivery.key, "sentence": delivery.sentence, "url": url}
    return {"type": f"alert.{delivery.kind}", "timestamp": instant_text(delivery.raised_at), "data": data}


def _for_slack(heading: str, text: str, url: str | None) -> dict[str, Any]:
    blocks = [
        {"type": "header", "text": {"type": "plain_text", "text": heading, "emoji": False}},
        {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}},
    ]
    if url:
        link = f"<{escape(url, quote=False)}|{_OPEN}>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}})
    return {"text": escape(f"{heading}: {text}", quote=False), "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def _for_teams(heading: str, text: str, url: str | None) -> dict[str, Any]:
    """A TextRun, unlike a TextBlock, is not read as Markdown."""
    runs = [{"text": heading, "weight": "Bolder"}, {"text": text}]
    card = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun"} | run]} for run in runs],
        "actions": [{"type": "Action.OpenUrl", "title": _OPEN, "url": url}] if url else [],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}
