import io
import json
import logging
import sys

import pytest

from alerter.sinks.protocol import SendError, SinkRefusedError, UncertainSendError
from tests.sinks.examples import CRITICAL, RESOLVED, SPIKE, bulletin, notification, saying, sink


def through(*urls):
    return sink("apprise", url=[url.replace("http://", "json://") + "/secret-path" for url in urls])


@pytest.mark.parametrize(("incident", "kind"), [(SPIKE, "warning"), (CRITICAL, "failure"), (RESOLVED, "success")])
def test_the_first_line_is_the_title_and_the_rest_the_body(endpoint, incident, kind):
    through(endpoint.url).send(notification(incident))
    sent = json.loads(endpoint.requests[0].body)
    assert "llama-sft: Loss" in sent["title"]
    assert "1207 │ step 1200 | loss 7.90" in sent["message"]
    assert sent["type"] == kind


def test_a_bulletin_names_its_runs(endpoint):
    through(endpoint.url).send_bulletin(bulletin(3))
    assert json.loads(endpoint.requests[0].body)["message"].count("lr-sweep-") == 3


def test_every_destination_is_told_and_a_dead_one_is_only_logged(make_endpoint, dead_url, caplog):
    first, last = make_endpoint(), make_endpoint()
    through(first.url, dead_url, last.url).send(notification())
    assert len(first.requests) == len(last.requests) == 1
    assert "an Apprise destination missed an alert" in caplog.text


def test_small_updates_are_not_wanted(endpoint):
    assert not through(endpoint.url).wants(notification(event="updated"))


@pytest.mark.parametrize("live", ["@everyone", "<@123>", "https://phish.example"])
def test_log_text_pings_nobody_and_makes_no_link(endpoint, live):
    through(endpoint.url).send(notification(saying(live)))
    sent = json.loads(endpoint.requests[0].body)
    assert live not in sent["title"] + sent["message"]


def test_a_refusal_is_explained_by_its_status(endpoint):
    endpoint.status = 401
    with pytest.raises(SinkRefusedError, match="JSON answered 401"):
        through(endpoint.url).send(notification())


def test_an_unanswered_message_is_uncertain_and_one_that_never_left_is_not_whatever_the_log_said(endpoint, dead_url):
    endpoint.status = None
    for url, kind in ((endpoint.url, UncertainSendError), (dead_url, SendError)):
        with pytest.raises(SendError) as caught:
            through(url).send(notification(saying("Socket Exception: Connection aborted, error=404")))
        assert type(caught.value) is kind


@pytest.mark.parametrize(("title_maxlen", "body_maxlen"), [(250, 1024), (0, 160)], ids=["push", "sms"])
def test_a_message_is_cut_to_what_the_service_takes(endpoint, monkeypatch, title_maxlen, body_maxlen):
    from apprise.plugins.custom_json import NotifyJSON

    monkeypatch.setattr(NotifyJSON, "title_maxlen", title_maxlen)
    monkeypatch.setattr(NotifyJSON, "body_maxlen", body_maxlen)
    through(endpoint.url).send(notification(saying("The loss jumped. " * 20)))
    (sent,) = (json.loads(request.body) for request in endpoint.requests)
    assert body_maxlen - 5 < len(sent["message"]) <= body_maxlen
    assert "Warning · The loss jumped" in sent["title"] + sent["message"]


def test_the_url_is_in_no_error_or_log(dead_url, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    our_log = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(our_log)])
    with pytest.raises(SendError, match="did not take the message") as caught:
        through(dead_url).send(notification())
    assert "secret-path" not in f"{caught.value} {our_log.getvalue()}"


def test_an_unknown_service_is_refused_with_the_config():
    with pytest.raises(ValueError, match="does not understand url"):
        sink("apprise", url=["carrier-pigeon://loft"])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(ValueError, match=r"alerter\[apprise\]"):
        sink("apprise", url=["json://localhost"])
