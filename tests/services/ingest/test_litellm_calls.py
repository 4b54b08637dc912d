import json

import pytest

from tests.books import call, counts
from tests.outside import SAMPLES
from veritally.formats.vendors.litellm_calls import NOT_A_CALL
from veritally.ingest.held.services import accept_conflicts
from veritally.ingest.overlap.finding import Choice
from veritally.tenants.roles import COMMAND_LINE

MISREAD = SAMPLES / "misread"
BATCH_FILES = ["litellm_batch_callback.json", "litellm_batch_spendlog.json"]
JOBS = [("aretrieve_batch", "_batch_cost"), ("aget_responses", "_background_cost"), ("avideo_status", "_video_cost")]
LONG_ID = "chatcmpl-EGWC5wplWfsEvBLeFkv5A7eIWYvvE"


def event(id, cost, at="10:00:07.250", call_type="acompletion", day="2026-06-10", tokens=1000, **more):
    return {
        "id": id, "call_type": call_type, "response_cost": cost, "startTime": f"{day}T{at}Z", "model": "gpt-4o",
        "custom_llm_provider": "openai", "prompt_tokens": tokens, "metadata": {"user_api_key_alias": "bot"},
    } | more  # fmt: skip


def load(books, *events):
    return books.load(json.dumps(events), overlap=Choice.POST)


def post(books, *events):
    return books.api().post("/v1/webhooks/litellm", json.dumps(events), "application/json").json()


def standing(books):
    return books.balances().get("6900"), len(books.held())


def as_first_released(books, id, cost, at="10:00:07.250", tokens=1000):
    """The first release stored every row under the id that it came with."""
    books.send(call(cost, id=id, timestamp=f"2026-06-10T{at}Z", input_tokens=tokens), feed="litellm")


@pytest.mark.parametrize("names", [BATCH_FILES, BATCH_FILES[::-1]])
def test_a_batch_in_the_callback_and_the_spend_log_is_one_charge(books, names):
    assert [counts(books.load(MISREAD / name)) for name in names] == [{"accepted": 1}, {"duplicates": 1}]
    assert standing(books) == ("40.00", 0)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("call_type", "suffix"), [*JOBS, ("aresponses", "_background_cost")])
def test_each_kind_of_job_is_booked_once_in_either_order(books, call_type, suffix, order):
    for id in ("job_1", f"job_1{suffix}")[::order]:
        load(books, event(id, 4, call_type=call_type))
    assert standing(books) == ("4.00", 0)


@pytest.mark.parametrize("stored_with_suffix", [True, False])
@pytest.mark.parametrize(("call_type", "suffix"), JOBS)
def test_a_job_stored_under_either_id_is_still_matched(books, call_type, suffix, stored_with_suffix):
    as_first_released(books, "job_1" + suffix * stored_with_suffix, "4")
    post(books, event("job_1", 4, call_type=call_type), event(f"job_1{suffix}", 4, call_type=call_type))
    assert standing(books) == ("4.00", 0)


def test_a_batch_polled_on_several_days_is_charged_once(books):
    post(books, event("b", 0, call_type="acreate_batch", tokens=0))
    post(books, event("b", 0, "11:00:00", "aretrieve_batch", tokens=0))
    post(books, event("b", 4, call_type="aretrieve_batch", day="2026-06-11"))
    post(books, event("b", 4, call_type="aretrieve_batch", day="2026-07-01", metadata={"user_api_key_alias": "other"}))
    assert (standing(books), books.provider_months()) == (("4.00", 0), {("openai", "2026-06"): "4.00"})


def test_a_fetched_response_is_not_charged_again(books):
    result = books.load(MISREAD / "litellm_retrieved_response.json")
    assert (result["posted_total"], result["skipped_reasons"]) == ("0.35", {NOT_A_CALL: 2})


def test_no_request_that_only_reads_is_priced_and_every_other_is(books):
    reads = "get_responses acancel_responses adelete_responses alist_input_items afile_content avector_store_list"
    calls = "agenerate_content agenerate_content_stream acompact_responses asearch anthropic_messages avideo_remix"
    events = [event(f"{name}{cost}", cost, call_type=name) for name in reads.split() for cost in (0, 1)]
    result = load(books, *events, *(event(name, 1, call_type=name) for name in calls.split()))
    assert (counts(result), result["posted_total"]) == ({"accepted": 6, "skipped": 12}, "6.00")


@pytest.mark.parametrize(
    ("queued", "sign"),
    [
        ([event("resp_1", 0, "09:00:00", "aresponses", tokens=0)], {}),
        ([], {"response": {"background": True}}),
        ([], {"metadata": {"internal_call_origin": "background_response_cost_poll"}}),
    ],
)
def test_a_background_response_is_charged_on_one_of_its_fetches(books, queued, sign):
    post(books, *queued, *(event("resp_1", 3, at, "aget_responses", **sign) for at in ("10:00:00", "10:05:00")))
    assert standing(books) == ("3.00", 0)
    load(books, event("resp_1_background_cost", 3, "10:00:00", "aget_responses"))
    assert standing(books) == ("3.00", 0)


def test_calls_that_share_a_short_id_are_told_apart_by_their_start(books):
    assert counts(books.load(MISREAD / "litellm_short_ids.json")) == {"accepted": 3}
    events = json.loads((MISREAD / "litellm_short_ids.json").read_text())
    assert (counts(post(books, *events[::-1])), standing(books)) == ({"duplicates": 3}, ("0.70", 0))
    assert {row.detail for row in books.usage()} == {None}


def test_a_short_id_across_requests_and_files_survives_rounded_times(books):
    for at in ("10:00:07.250", "10:00:07.750", "10:00:59.700"):
        post(books, event("chatcmpl-7", 1, at))
    again = (event("chatcmpl-7", 1, at) for at in ("10:01:00", "10:00:07.749", "10:00:07"))
    assert (counts(load(books, *again)), standing(books)) == ({"duplicates": 3}, ("3.00", 0))


def test_a_short_id_in_a_log_saved_without_seconds_is_held(books):
    post(books, event("chatcmpl-7", 1))
    assert counts(load(books, event("chatcmpl-7", 1, "10:00:00"))) == {"held": 1}
    accept_conflicts(books.tenant, COMMAND_LINE, seqs=[1], reason="Another call")
    assert (counts(post(books, event("chatcmpl-7", 1, "10:00:00"))), standing(books)) == (
        {"duplicates": 1},
        ("2.00", 0),
    )


def test_calls_that_the_first_release_merged_are_made_whole(books):
    as_first_released(books, "call-7", "1", "10:00:07")
    as_first_released(books, "call-7", "3", "13:00:07", tokens=3000)
    load(books, event("call-7", 1, "10:00:07"), *(event("call-7", 3, f"{h}:00:07", tokens=3000) for h in (13, 16)))
    assert standing(books) == ("7.00", 0)


def test_a_short_id_on_another_day_is_held_and_each_accepted_call_counts(books):
    later = [event("chatcmpl-7", 1, at, day="2026-06-11") for at in ("09:00:01", "11:00:01", "12:00:01")]
    post(books, event("chatcmpl-7", 1), *later[:2])
    accept_conflicts(books.tenant, COMMAND_LINE, seqs=[1, 2], reason="Ids repeat")
    assert (counts(post(books, *later)), standing(books)) == ({"accepted": 1, "duplicates": 2}, ("4.00", 0))


def test_unpriced_calls_that_share_an_id_are_each_booked_once_priced(books):
    events = [event("id-7", 0, at, model="ours", tokens=10**6) for at in ("10:00:01", "11:00:01")]
    post(books, *events)
    post(books, events[0] | {"response_cost": 1})
    assert standing(books) == ("1.00", 1)
    books.term("price", "2026-06-01", model="ours", input="2", output="2")
    assert standing(books) == ("3.00", 0)


def test_a_long_id_at_another_time_is_another_call_only_with_another_prompt(books):
    post(books, event(LONG_ID, 1), event(LONG_ID, 1, "12:00:07.250"), event(LONG_ID, 2, "13:00:00", tokens=2000))
    assert standing(books) == ("3.00", 0)


def test_raw_replies_that_are_numbered_are_told_apart_too(books):
    reply = {"id": "chatcmpl-213", "model": "gpt-4o", "usage": {"prompt_tokens": 400_000, "completion_tokens": 0}}
    books.load("\n".join(json.dumps(reply | {"created": 1781085601 + seconds}) for seconds in (0, 90, 0)))
    assert standing(books) == ("2.00", 0)
