"""The list of prices."""

import re
from datetime import date, timedelta

from veritally.pricing import list_prices


def test_every_model_that_the_list_reroutes_keeps_its_price_on_vertex():
    google = next(provider for provider in list_prices.load().providers if provider.id == "google")
    comments = {m.id: re.search(r"From (\S+) the Gemini API routes", m.price_comments or "") for m in google.models}
    rerouted = {name: date.fromisoformat(found[1]) - timedelta(1) for name, found in comments.items() if found}
    assert rerouted == list_prices.LAST_SHARED_WITH_VERTEX
