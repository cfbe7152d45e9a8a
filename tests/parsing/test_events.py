import pytest
from hypothesis import given
from hypothesis import strategies as st

from alerter.model import Cause, EventKind
from alerter.parsing.events import EventReader
from alerter.parsing.format import Signature
from alerter.parsing.frameworks import FORMATS

SIGNATURES = [signature for known in FORMATS for signature in known.signatures]
READER = EventReader(SIGNATURES)
BAR = " 41%|████      | 410/1000 [06:50<09:50,  1.00it/s]"


def kinds(text, reader=READER):
    return [event.kind for event in reader.read(text, 1)]


def test_named_groups_fill_the_fields_and_the_details():
    regex = r"spilled (?P<gib>\S+) to (?P<path>\S+) at (?P<step>\S+) on (?P<host>\w+)/(?P<rank>\d+)(?P<unused>!)?"
    reader = EventReader([Signature(kind=EventKind.EPOCH, literals=("spilled",), regex=regex, details={"own": True})])
    [event] = reader.read("spilled 1.5 to 007 at 1,200 on n4/3", 9)
    assert (event.line, event.step, event.host, event.rank) == (9, 1200, "n4", 3)
    assert event.details == {"own": True, "gib": 1.5, "path": "007"}


def test_the_first_signature_of_a_kind_wins_and_other_kinds_still_count():
    reader = EventReader(
        [
            Signature(kind=EventKind.SAVE_DONE, literals=("kept",), unless="not kept"),
            Signature(kind=EventKind.SAVE_BEGUN, literals=("ke",)),
            Signature(kind=EventKind.FINISH, literals=("bye",)),
        ]
    )
    assert kinds("bye, all is kept", reader) == [EventKind.SAVE_DONE, EventKind.FINISH]
    assert kinds("not kept", reader) == [EventKind.SAVE_BEGUN]


def test_a_banner_has_a_key_that_ignores_digits_and_holds_none_of_its_words():
    texts = ("10:00:01 start training hunter", "10:20:33 start training hunter", "10:20:33 begin training hunter")
    first, again, other = (READER.read(text, 1)[0].banner.wording for text in texts)
    assert first == again != other
    assert "hunter" not in first


@pytest.mark.parametrize(
    ("text", "lost_peer"),
    [
        ("ConnectionResetError: [Errno 104] Connection reset by peer", True),
        ("[rank1]: BrokenPipeError: [Errno 32] Broken pipe", True),
        ("ncclRemoteError: A call failed possibly due to a network error or a remote process exited", True),
        ("RuntimeError: [../gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4000", True),
        ("ValueError: the pipe is broken", False),
    ],
)
def test_an_error_says_whether_it_only_tells_that_another_process_went_first(text, lost_peer):
    assert READER.read(text, 1)[0].error.lost_peer is lost_peer


def test_events_do_not_share_their_details():
    first, second = (READER.read("Killed", line)[0] for line in (1, 2))
    first.details["role"] = "changed"
    assert second.details["role"] == "exit"


@pytest.mark.parametrize("prefix", ["", BAR, BAR * 2000, "12: [rank12]: ", "step 7 | loss 2.1 | l"], ids=len)
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Traceback (most recent call last):", None),
        ("RuntimeError: CUDA out of memory.", Cause.CUDA_OOM),
        ("slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2031-01-01T10:00:00 ***", Cause.CANCELLED),
        ("run.sh: line 3: 77 Killed    python fit.py", Cause.SIGNAL),
    ],
)
def test_an_error_is_found_whatever_it_is_glued_to(prefix, text, cause):
    [event] = READER.read(prefix + text, 1)
    assert (event.kind, event.cause) == (EventKind.ERROR, cause)
    assert event.text.endswith(text)


def test_a_mention_early_in_a_long_line_does_not_hide_the_event_at_its_end():
    assert kinds(f"print('Saving checkpoint'){BAR * 50}Saving checkpoint") == [EventKind.SAVE_BEGUN]


def test_a_regex_never_sees_more_than_a_window_of_a_long_line():
    reader = EventReader([Signature(kind=EventKind.EPOCH, literals=("here",), regex=r"(?P<seen>.*)")])
    [event] = reader.read("x " * 250_000 + "here" + " x" * 250_000, 1)
    assert 990 < len(event.text) <= len(event.details["seen"]) == 1000


@pytest.mark.parametrize("signature", SIGNATURES, ids=lambda signature: signature.literals[0])
def test_every_built_in_signature_compiles_and_its_literal_alone_does_not_raise(signature):
    for text in signature.literals:
        assert {event.kind for event in EventReader([signature]).read(text, 1)} <= {signature.kind}


PIECES = st.sampled_from([*READER.literals, " checkpoint ", " to ", "step ", "9" * 30, "1e999", "-", "/", ".", "é"])


@given(st.lists(PIECES | st.text(max_size=4), max_size=12).map("".join))
def test_no_line_raises_or_gives_a_step_that_cannot_be_stored(text):
    assert all(event.step is None or 0 <= event.step < 2**63 for event in READER.read(text, 1))
