import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alerter.sinks.text import break_mentions_and_links, mask, printable, tidy

FILLER = "aB3" * 12


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        (f"login with hf_{FILLER} failed", "login with [masked] failed"),
        (f"HF_TOKEN=hf_{FILLER}", "HF_TOKEN=[masked]"),
        (f"xoxb-12-34-{FILLER}", "[masked]"),
        (f"key 'sk-proj-{FILLER}'", "key '[masked]'"),
        ("id AKIA" + "X7" * 8, "id [masked]"),
        (f"aws_secret_access_key = {FILLER}/+x", "aws_secret_access_key = [masked]"),
        (f"{{'WANDB_API_KEY': '{FILLER}', 'lr': 1}}", "{'WANDB_API_KEY': '[masked]', 'lr': 1}"),
        (f"train.py --hub_token {FILLER} --lr 3", "train.py --hub_token [masked] --lr 3"),
        ("postgres://ada:p@ss:w@db/runs", "postgres://ada:[masked]@db/runs"),
        (f"https://ghp_{FILLER}@git.example/x", "https://[masked]@git.example/x"),
        (f"Authorization: Bearer {FILLER}", "Authorization: Bearer [masked]"),
        (f"s3.example/a?X-Amz-Signature={FILLER}&b=1", "s3.example/a?X-Amz-Signature=[masked]&b=1"),
        (f"hooks.slack.com/services/T0/B0/{FILLER}", "hooks.slack.com/services/[masked]"),
    ],
)
def test_tokens_are_masked_and_masking_again_changes_nothing(line, masked):
    assert mask(line) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "line",
    [
        "pad_token=<pad> eos_token: </s> tokens: 4096 hub_token=None",
        "/runs/task-classification-large-sweep/train.log",
        "/runs/sk-learn-baseline-comparison/train.log",
        "hf_hub_download failed for http://cache:8080/model",
    ],
)
def test_ordinary_training_text_is_left_alone(line):
    assert mask(line) == line


def test_our_own_secrets_are_masked_whole():
    assert mask("to swordfish-two, 1 time", ["swordfish", "swordfish-two", "1", ""]) == "to [masked], 1 time"


def test_escape_sequences_go_without_a_trace():
    assert printable("\x1b[31mred\x1b[0m \x1b]0;title\x07\x9b2Jand\r\nmore\u202e") == "red and more"


@given(st.text(st.characters() | st.sampled_from("\x1b[]\x07\x9b\ud800m0;")))
def test_nothing_printable_holds_a_control_code(text):
    assert not {unicodedata.category(character) for character in printable(text)} & {"Cc", "Cs", "Zl", "Zp"}


def test_neither_a_colour_nor_a_cut_hides_a_token_from_the_mask():
    assert tidy(f"hf_\x1b[1m{FILLER}", 100) == "[masked]"
    assert tidy(f"with hf_{FILLER} and more", 15) == "with [masked] …"


@pytest.mark.parametrize("live", ["<!channel>", "<@U123>", "<#C123>", "@everyone", "https://x", "www.x", "[a](b)"])
def test_broken_mentions_and_links_look_the_same(live):
    assert live not in break_mentions_and_links(live)
    assert break_mentions_and_links(live).replace("\u2060", "") == live
