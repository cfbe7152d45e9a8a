import json

from alerter.cli.terminal import print_json


def test_json_holds_nothing_that_a_terminal_would_obey_and_means_the_same(capsys):
    obeyed = "\x1b\x7f\x85\x9b\u061c\u200f\u2028\u202e\u2066"
    values = [{"text": f"训练 █ {obeyed}", obeyed: [obeyed]}, "only \x7f"]
    for value in values:
        print_json(value)
    printed = capsys.readouterr().out
    assert ([json.loads(line) for line in printed.splitlines()], set(printed) & set(obeyed)) == (values, set())
    assert "训练 █" in printed
