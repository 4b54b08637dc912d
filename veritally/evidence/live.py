"""What a verifier that reads from the server is told first."""

import io
from typing import Any

from veritally.chains import engine
from veritally.evidence.copies import balances_copy
from veritally.evidence.files import evidence_files, index
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import trial_balance
from veritally.reports.writers.csv_writer import write_csv
from veritally.tenants.models import Tenant


def live_index(tenant: Tenant) -> dict[str, Any]:
    """The head, the length of every file and the trial balance, all at one moment."""
    balances = io.BytesIO()
    with engine.snapshot():
        tenant = Tenant.objects.get(pk=tenant.pk)
        write_csv(balances_copy(tenant, Filters(), trial_balance(tenant, Filters())), balances)
        lengths = {name: file.length() for name, file in evidence_files(tenant).items()}
        return index(tenant) | {"lines": lengths, "trialBalance": balances.getvalue().decode()}
