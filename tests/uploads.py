"""An upload that no worker has taken yet."""

from tests.outside import SAMPLES
from veritally.ingest.files import uploads
from veritally.ingest.models import Upload


def left_for_a_worker(books, state):
    member = books.member("preparer")
    upload = uploads.start_upload(books.tenant, member.actor, user=member.user, files=[("a.csv", [OPENAI])])
    Upload.all_tenants.update(state=state)
    return upload


OPENAI = (SAMPLES / "openai_cost.csv").read_bytes()
