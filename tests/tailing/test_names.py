import os

from hypothesis import given
from hypothesis import strategies as st

from alerter.tailing.names import spell, unspell

pieces = st.sampled_from([b"a", b"\\", b"x", b"5c", b"ff", b"\xff", b"\xc3", b"\xa9", b"/"])


@given(st.lists(pieces).map(b"".join).map(os.fsdecode))
def test_any_file_name_is_escaped_as_valid_text_reversibly(path):
    assert unspell(spell(path).encode().decode()) == path


def test_an_ordinary_name_is_left_alone():
    assert spell("/logs/é\\n 训练.log") == "/logs/é\\n 训练.log"
