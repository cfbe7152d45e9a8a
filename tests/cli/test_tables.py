import pytest
from rich.console import Console

from alerter.cli import tables
from tests.cli.state_site import Site
from tests.notify.timeline import incident

RUN = "llama3-70b-sft-lr2e-5-bs128-seed0"
SUMMARY = "The loss has climbed from 2.31 to 7.9 over the last 400 steps, and shows no sign of coming back"


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.record("opened", incident("7f3a9c01de", run=RUN, summary=SUMMARY))
    site.run("silence", "7f3a", "--for", "2h")
    return site


@pytest.mark.parametrize("width", [45, 80])
@pytest.mark.parametrize("arguments", [["history"], ["silence", "--list"]])
def test_a_narrow_terminal_gets_a_card_for_each_row_with_nothing_cut(site, monkeypatch, arguments, width):
    monkeypatch.setattr(tables, "console", lambda: Console(width=width))
    first, *rest = lines = site.run(*arguments).stdout.splitlines()
    assert max(map(len, lines)) <= width
    assert not first.startswith(("ID", " "))
    assert all(line.startswith("  ") for line in rest)
    assert {RUN, "loss_divergence"} <= {word.strip(",") for line in lines for word in line.split()}


def test_a_wide_terminal_gets_a_table_whose_last_column_wraps_under_itself(site, monkeypatch):
    monkeypatch.setattr(tables, "console", lambda: Console(width=160))
    heading, *lines = site.run("history").stdout.splitlines()
    assert " ".join(line[heading.index("SUMMARY") :] for line in lines) == SUMMARY
