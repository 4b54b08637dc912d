"""Timestamp receipts, and anchoring's settings."""

import pytest
from django.conf import settings

from tests.bitcoin import sha256
from tests.outside import SHARED
from veritally import tasks
from veritally.anchors import receipts
from veritally.anchors.blocks import Header
from veritally.core.errors import InvalidInput

OTS = SHARED / "public" / "ots"


@pytest.mark.needs("shared")
def test_real_receipts_against_a_real_header():
    text = (OTS / "block-358391.header.hex").read_text().strip()
    header = Header.from_hex(text)
    good, bad = (receipts.read((OTS / f"{name}.txt.ots").read_bytes()) for name in ("hello-world", "bad-stamp"))
    assert header.hash == "000000000000000003e892881a8cdcdc117c06d444057c98b6f04a9ee75a2319"
    assert good[:2] == (sha256((OTS / "hello-world.txt").read_bytes()).hex(), ((358391, header.merkle_root),))
    assert [(claim.height, claim.merkle_root == header.merkle_root) for claim in bad.claims] == [(358391, False)]
    assert Header.from_hex(text[:-2] + "00") is None
    for path in (OTS / "invalid").iterdir():
        with pytest.raises(InvalidInput):
            receipts.read(path.read_bytes())


def test_anchoring_is_off_by_default_and_scheduled():
    assert (settings.ANCHORING, settings.ESPLORA_URLS, settings.BITCOIN_NODE_URL) == (False, [], "")
    assert settings.CELERY_BEAT_SCHEDULE["anchor chains"] == {"task": tasks.anchor_chains.name, "schedule": 3600}
