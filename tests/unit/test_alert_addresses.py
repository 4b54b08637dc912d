"""The check of where an alert may be posted. Nothing here connects, or looks a name up."""

import pytest
from django.conf import settings

from veritally.alerts.network import check_resolved
from veritally.core.errors import InvalidInput

PUBLIC = ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"]
NOT_PUBLIC = (
    "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.100 224.0.1.1 255.255.255.255 "
    ":: ::1 fe80::1%eth0 fd00::1 fec0::1 ff0e::1 ::ffff:127.0.0.1 ::ffff:100.64.0.1 ::10.0.0.1 64:ff9b::a00:1 "
    "64:ff9b:1::a00:1 2002:a00:1:: 2001:0:808:808::f5ff:fffe"
)


def test_a_host_is_refused_if_any_of_its_addresses_is_not_public_unless_the_operator_names_it(monkeypatch):
    monkeypatch.setattr(settings, "ALERT_HOSTS", ["chat.example"])
    check_resolved("hooks.example", PUBLIC)
    for address in NOT_PUBLIC.split():
        check_resolved("Chat.example", [address])
        with pytest.raises(InvalidInput, match="not on the public internet"):
            check_resolved("other.chat.example", [*PUBLIC, address])
