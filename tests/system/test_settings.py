"""Settings, as a new process reads them."""

import os
import sys

import pytest

from tests.outside import start


def test_an_operators_own_calendars_replace_the_public_ones_for_upgrades_too():
    script = "import veritally.settings as s; print(s.CALENDARS, s.UPGRADE_CALENDARS)"
    process = start("-c", script, command=[sys.executable], env=os.environ | {"VERITALLY_CALENDARS": "http://[::1]:9/"})
    assert process.communicate()[0] == "['http://[::1]:9'] ['http://[::1]:9']\n"


@pytest.mark.parametrize(
    ("name", "value"),
    [("VERITALLY_ANCHORING", "maybe"), ("VERITALLY_CALENDARS", "127.0.0.1:9"), ("VERITALLY_ANCHOR_MINUTES", "0")],
)
def test_a_bad_setting_is_named_at_the_start(name, value):
    process = start("--version", env=os.environ | {name: value})
    assert (name in process.communicate()[1], process.returncode) == (True, 1)
