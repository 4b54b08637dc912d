"""A backup must hold the secret that opens what is stored encrypted."""

import pytest
from django.conf import settings

from tests.books import run
from veritally.alerts.channels import add_channel
from veritally.membership.second_factor import Offer
from veritally.tenants.models import SecondFactor
from veritally.tenants.roles import COMMAND_LINE


def a_channel(books):
    add_channel(books.tenant, COMMAND_LINE, name="Finance", type="slack", address="https://example.com/a", kinds=None)


def a_second_factor(books):
    user = books.member("admin").user
    SecondFactor.objects.create(user=user, whole=True, sealed_key=Offer.carried(user).sealed, last_step=0)


@pytest.mark.parametrize("store", [a_channel, a_second_factor])
def test_a_secret_that_opens_nothing_is_refused(books, tmp_path, monkeypatch, store):
    store(books)
    assert run("backup", tmp_path / "first.zip").exit_code == 0
    monkeypatch.setattr(settings, "SECRET_KEY", "another")
    assert "opens none of the stored" in run("backup", tmp_path / "second.zip").stderr
    assert not (tmp_path / "second.zip").exists()
