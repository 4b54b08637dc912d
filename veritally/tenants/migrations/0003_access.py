"""Note what earlier releases never recorded about access, and keep passwords set through links to their tenants."""

import hashlib
import json
from typing import Any

from django.contrib.auth.hashers import make_password
from django.db import migrations, models


def note_unrecorded_access(apps: Any, schema_editor: Any) -> None:
    tenants, users, members, keys = (
        apps.get_model("tenants", name)._base_manager for name in ("Tenant", "User", "Membership", "ApiKey")
    )
    for tenant in tenants.all():
        known = users.filter(models.Q(is_operator=True) | models.Q(pk__in=members.filter(tenant=tenant).values("user")))
        tenant.unrecorded_access = {
            "operators": [user.email for user in known if user.is_operator],
            "switched_off": [user.email for user in known if not user.is_active],
            "key_seals": {
                key.prefix: hashlib.sha256(key.digest.encode()).hexdigest()
                for key in keys.filter(tenant=tenant, revoked_at=None)
            },
        }
        tenant.save(update_fields=["unrecorded_access"])


def confine_link_passwords(apps: Any, schema_editor: Any) -> None:
    """Such a password goes on opening the tenants that it opens now, and no later one."""
    users, members = (apps.get_model("tenants", name)._base_manager for name in ("User", "Membership"))
    through_links = apps.get_model("decisions", "Decision")._base_manager.filter(
        models.Q(action="veritally.password.reset")
        | models.Q(action="veritally.member.set", agent__contains=", invited by ")
    )
    emails = set()
    for body in through_links.values_list("body", flat=True):
        try:
            emails.add(str(json.loads(body)["inputs"]["email"]))
        except (ValueError, TypeError, KeyError):
            continue  # Damaged books must still open, for verification to name the row.
    for user in users.filter(is_operator=False):
        if user.email in emails:
            members.filter(user=user).update(password=user.password)
            users.filter(pk=user.pk).update(password=make_password(None))
    # In a restore this shares a transaction with what follows, and PostgreSQL alters no table with checks pending.
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [("tenants", "0002_strict"), ("decisions", "0001_initial")]

    operations = [
        migrations.AddField("tenant", "unrecorded_access", models.JSONField(editable=False, null=True)),
        migrations.AddField("membership", "password", models.CharField(editable=False, max_length=128, null=True)),
        migrations.RunPython(note_unrecorded_access, migrations.RunPython.noop),
        migrations.RunPython(confine_link_passwords, migrations.RunPython.noop),
    ]
