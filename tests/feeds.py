"""What the tests of live feeds send."""

import json

from tests.outside import SAMPLES

EVENTS = json.loads((SAMPLES / "litellm_callback_batch.json").read_bytes())
PROMPT = "the merger with Initech is secret"
