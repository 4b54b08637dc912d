"""Opt-in: the real LiteLLM SDK, with mocked model replies, posts to a real Veritally on loopback.

python3 -m venv /tmp/litellm && /tmp/litellm/bin/pip install litellm
/tmp/litellm/bin/python tests/litellm_check.py .venv/bin/veritally
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import uuid
from decimal import Decimal
from pathlib import Path
from urllib.request import Request, urlopen

# Without these, the SDK fetches its data files from the internet.
os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
os.environ |= {f"LITELLM_LOCAL_{name}": "True" for name in ("AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")}
os.environ |= {"no_proxy": "127.0.0.1"}

import litellm
from litellm.integrations.custom_logger import CustomLogger
from litellm.integrations.generic_api.generic_api_callback import GenericAPILogger

PROMPT = "a prompt that must not be stored"
MODELS = ("gpt-4o", "gpt-4o-mini", "anthropic/claude-haiku-4-5")


async def spend_through(url, key):
    """Returns what LiteLLM says that its calls cost."""
    os.environ |= {"GENERIC_LOGGER_ENDPOINT": url, "GENERIC_LOGGER_HEADERS": f"Authorization=Bearer {key}"}
    loggers = [GenericAPILogger(log_format=form) for form in ("json_array", "ndjson", "single")]
    for logger in loggers:
        logger.endpoint = f"{url}?feed={logger.log_format}"
    litellm.callbacks = [Fanout(loggers)]
    total, messages = Decimal(0), [{"role": "user", "content": PROMPT}]
    for model in MODELS * 2:
        metadata = {"tags": ["agent:checker"], "trace_id": uuid.uuid4().hex}
        reply = await litellm.acompletion(model, messages, mock_response="Done.", metadata=metadata)
        total += Decimal(str(litellm.completion_cost(reply))).quantize(Decimal("1e-9"))
    await asyncio.sleep(2)
    for logger in loggers:
        await logger.flush_queue()
    return total


class Fanout(CustomLogger):
    """LiteLLM keeps one logger of each class, and the check wants one for each body form."""

    def __init__(self, loggers):
        super().__init__()
        self.loggers = loggers

    async def async_log_success_event(self, *arguments, **named):
        for logger in self.loggers:
            await logger.async_log_success_event(*arguments, **named)


def main(command):
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"VERITALLY_HOME": home, "DATABASE_URL": ""}
        key = subprocess.check_output([command, "key", "create", "--role", "preparer"], text=True).strip()
        with subprocess.Popen([command, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http://\S+", server.stdout.readline())[0]
                expected = asyncio.run(spend_through(f"{url}/v1/webhooks/litellm", key))
                rows = json.load(urlopen(Request(f"{url}/v1/usage", headers={"Authorization": f"Bearer {key}"})))
            finally:
                server.terminate()
        assert all(PROMPT.encode() not in path.read_bytes() for path in Path(home).rglob("*") if path.is_file())
    for form in ("json_array", "ndjson", "single"):
        booked = [row for row in rows["results"] if row["feed"] == form]
        total = sum(Decimal(row["cost"]) for row in booked)
        print(f"{form}: {len(booked)} calls, {total} booked, {expected} expected")
        assert (len(booked), total) == (2 * len(MODELS), expected) and expected > 0
        assert {(row["provider"], row["agent"]) for row in booked} == {("openai", "checker"), ("anthropic", "checker")}


if __name__ == "__main__":
    main(sys.argv[1])
