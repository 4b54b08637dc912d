"""Alerts on their way to stand-ins for Slack, Teams, a webhook's receiver and a mail server."""

import json
from datetime import timedelta

import lxml.html
from django.conf import settings
from django.db import connection
from django.utils import timezone
from standardwebhooks import Webhook

from tests.books import Books, at_once, call, everything_stored, run, run_json, sql
from tests.pages import form_data, refusal, table_rows
from tests.rewriting import unguarded
from tests.segments import open_departments
from veritally import tasks
from veritally.alerts import network
from veritally.alerts.models import Delivery
from veritally.audit.status import verify_now
from veritally.tenants.roles import Actor

NAME = "<!here> [a](https://x.example) &\r\nBcc: x@x.example"


def add(type, address, *options, name=None):
    return json.loads(run("alert", "channel", "add", type, name or type, *options, "--json", stdin=address).stdout)


def ask(books):
    """Leave a request waiting."""
    books.send(call("10"))
    books.require_approval()
    books.reclassify("6000", amount="1", by=Actor.on_page("ann@example.com", "preparer"))


def work():
    tasks.check_alerts()
    tasks.send_alerts()


def outcomes():
    return {each["channel"]: (each["state"], each["attempts"]) for each in run_json("alert", "list")["deliveries"]}


def test_each_channel_gets_a_spike_once_with_names_as_text_and_a_failure_is_tried_again(books, receiver, mailbox):
    today = books.tenant.today()
    books.send(*(call("200", str(today - timedelta(back))) for back in range(1, 60)))
    books.send(call("900", str(today - timedelta(1)), agent=NAME))
    work()
    assert (receiver.requests, mailbox.messages, outcomes()) == ([], [], {})
    secret = add("webhook", f"{receiver.url}/hook-token")["secret"]
    add("slack", f"{receiver.url}/slack-token")
    add("teams", f"{receiver.url}/teams-token")
    add("email", "finance@books.example")
    receiver.failures, mailbox.failures = [503], ["451 Try later"]
    assert at_once(work, work, work) == [None] * 3
    waiting = {name for name, (state, _) in outcomes().items() if state == "waiting"}
    assert (len(receiver.requests), len(waiting), mailbox.messages) == (3, 2, [])
    # As if the clock had been a year ahead, which must not hold them up.
    Delivery.all_tenants.filter(state="waiting").update(due_at=timezone.now() + timedelta(365))
    at_once(work, work)
    assert outcomes() == {name: ("sent", 1 + (name in waiting)) for name in ("webhook", "slack", "teams", "email")}
    assert len(receiver.requests) == 4

    spike = run_json("alert", "check")["alerts"][0]
    sentence, url = spike["sentence"], "https://books.example" + spike["link"]
    assert "<!here> [a](https://x.example) &\\r\\nBcc" in sentence
    hook, slack, teams = (
        next(each for each in receiver.requests if each.path == f"/{name}-token") for name in ("hook", "slack", "teams")
    )
    event = Webhook(secret).verify(hook.body, hook.headers)
    assert (event["type"], event["data"]["sentence"], event["data"]["url"]) == ("alert.spike", sentence, url)
    slack = json.loads(slack.body)
    assert "&lt;!here&gt;" in slack["text"] and "<" not in slack["text"]
    assert [block["text"]["type"] for block in slack["blocks"] if "<!" in block["text"]["text"]] == ["plain_text"]
    card = json.loads(teams.body)["attachments"][0]["content"]
    assert (card["body"][1]["inlines"], card["actions"][0]["url"]) == ([{"type": "TextRun", "text": sentence}], url)
    [(recipients, message)] = mailbox.messages
    assert (recipients, message["Subject"]) == (["finance@books.example"], "Veritally: Spike in spend (default)")
    assert message.get_content().splitlines() == [sentence, "", f"Open in Veritally: {url}"]
    stored = everything_stored()
    assert [text for text in (secret, "-token", "finance@") if text.encode() in stored] == []
    assert books.verify()["valid"]


def test_retries_keep_their_id_wait_longer_each_time_and_end_within_a_day(books, receiver, clock, caplog):
    add("webhook", f"{receiver.url}/hook-token")
    ask(books)
    receiver.failures, waits = [500] * 99, []
    work()
    Delivery.all_tenants.update(raised_at=clock.now)  # A field's default does not see the test's clock.
    while due_at := Delivery.all_tenants.get().due_at:
        tasks.send_alerts()  # Too early.
        waits.append((due_at - clock.now) // timedelta(minutes=1))
        clock.now = due_at
        tasks.send_alerts()
    assert waits == [1, 2, 4, 8, 16, 32, 64, *[120] * 10]
    assert (outcomes(), len(receiver.requests)) == ({"webhook": ("failed", 18)}, 18)
    assert len({each.headers["webhook-id"] for each in receiver.requests}) == 1
    assert "token" not in caplog.text


def test_sending_holds_no_lock_and_takes_no_redirect_proxy_or_slow_reply(books, receiver, monkeypatch):
    def problem():
        return run("alert", "channel", "test", "slack").stderr

    def write():
        books.send(call("1"))
        connection.close()

    add("slack", f"{receiver.url}/slack")
    monkeypatch.setenv("http_proxy", receiver.url)  # A proxy would be sent the whole address as the path.
    monkeypatch.setenv("no_proxy", "")
    receiver.meanwhile, receiver.failures = write, [307, "slowly"]
    assert "answered 307. Redirects are not followed" in problem()
    monkeypatch.setattr(network, "DEADLINE_SECONDS", 0.3)
    began = timezone.now()
    assert "did not answer in time" in problem()
    assert timezone.now() - began < timedelta(seconds=4.5)  # The stand-in goes on for five.
    monkeypatch.setattr(settings, "ALERT_HOSTS", [])
    assert "not on the public internet" in problem()
    monkeypatch.setattr(network, "check_url", lambda url: None)  # As for a name, which only the socket can judge.
    assert "not on the public internet" in problem()
    assert [each.path for each in receiver.requests] == ["/slack", "/slack"]


def test_broken_verification_is_sent_each_time_that_it_breaks_but_not_to_a_limited_channel(books, receiver):
    open_departments(books)
    add("slack", f"{receiver.url}/all")
    add("teams", f"{receiver.url}/sales", "--segment", "department=SALES")
    add("slack", f"{receiver.url}/requests", "--kind", "request", name="approvers")
    books.send(call("10"))
    for agent in ("other", "other", "bot", "other"):
        with unguarded():
            sql("UPDATE ledger_entry SET agent = %s", agent)
        verify_now(books.tenant)
        work()
    assert [(each.path, b"fail verification" in each.body) for each in receiver.requests] == [("/all", True)] * 2


def test_an_admin_adds_tests_changes_and_removes_a_channel_on_the_page(books, receiver):
    admin, address = books.browser(), books.base + "alerts"

    def send(action, **typed):
        button = "@id='test-1'" if action == "test" else f".//button[@value='{action}']"
        return admin.post(address, form_data(admin.get(address), button, **{"action": action} | typed))

    assert "cannot send email yet" in refusal(send("add", type="email", name="Us", address="us@books.example"))
    refused = send("add", type="slack", name="Us", address="hooks")
    assert "not a webhook's address" in refusal(refused) and 'value="hooks"' in refused.text
    added = send("add", type="webhook", name="Us", address=f"{receiver.url}/hook-token")
    [secret] = lxml.html.fromstring(added.text).xpath("//input[@id='secret']/@value")
    send("test")
    assert Webhook(secret).verify(receiver.requests[0].body, receiver.requests[0].headers)["type"] == "alert.test"
    assert "hook-token" not in added.text and secret not in admin.get(address).text
    send("kinds", kinds=["request"])
    assert run_json("alert", "channel", "list")["channels"][0]["kinds"] == ["request"]

    ask(books)
    tasks.check_alerts()
    viewer, other = books.browser("viewer"), Books()
    assert "waits for approval" in (seen := viewer.get(address).text) and "Channels" not in seen
    assert viewer.post(address, {"action": "remove", "name": "Us"}).status_code == 403
    assert other.browser().post(other.base + "alerts", {"action": "test", "name": "Us"}).status_code == 404
    send("remove")
    work()
    assert [row[-1] for row in table_rows(admin.get(address))] == ["Cancelled", "Sent"]
    assert len(receiver.requests) == 1
