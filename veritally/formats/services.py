"""Which of a bill's services are booked: those that are generative AI, unless the user chooses others.

The category "AI and Machine Learning" is too broad: it holds virtual machines, disks and networking.
"""

import re
from functools import lru_cache

from veritally.core.patterns import matches
from veritally.formats.charges import Service
from veritally.formats.columns import CellError, Columns, column_key

MAX_SERVICES = 5000

_SERVICES = re.compile(
    r"bedrock|open ?ai|vertex ai|gemini|claude|anthropic|generative|foundry models|amazon q\b|mistral|cohere|\bkiro\b",
    re.I,
)
_MODELS = re.compile(
    r"open ?ai|\bgpt|\bo[134]\b|claude|gemini|llama|mistral|deepseek|\btokens\b|dall-?e|\bsora\b|provisioned managed",
    re.I,
)


@lru_cache(maxsize=4096)
def is_generative(service: str, category: str = "", subcategory: str = "", description: str = "") -> bool:
    if column_key(subcategory) == "generativeai" or _SERVICES.search(" ".join(service.split())):
        return True
    # Azure bills its models under services that also hold speech and vision.
    return column_key(category) == "aiandmachinelearning" and names_a_model(description)


def names_a_model(description: str) -> bool:
    return bool(_MODELS.search(description))


class ServiceChoice:
    """Applies the user's choices to each line, and totals the services for the result."""

    def __init__(self, columns: Columns) -> None:
        self._services, self._choices = columns.findings.services, list(columns.conventions.services.items())
        self._chosen = lru_cache(maxsize=MAX_SERVICES)(self._find_choice)

    def why_skipped(self, name: str, currency: str, nanos: int, *, by_default: bool) -> str | None:
        """None if the line is booked. `by_default` is whether it would be without a choice."""
        service = self._services.setdefault((name, currency), Service(currency))
        if len(self._services) > MAX_SERVICES:
            raise CellError("", f"the bill has more than {MAX_SERVICES:,} services")
        service.rows, service.nanos = service.rows + 1, service.nanos + nanos
        wanted = self._chosen(name)
        if wanted is None and not by_default:
            return "not generative AI"
        if wanted is False:
            return "a service that was left out"
        service.booked_rows, service.booked_nanos = service.booked_rows + 1, service.booked_nanos + nanos
        return None

    def is_chosen(self, name: str) -> bool:
        """Whether the user has said either to book it or to leave it out."""
        return self._chosen(name) is not None

    def _find_choice(self, name: str) -> bool | None:
        return next((wanted for pattern, wanted in reversed(self._choices) if matches(pattern, name)), None)
