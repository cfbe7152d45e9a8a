import ast
from pathlib import Path

import pytest

import alerter
from alerter.run.facts import Run
from alerter.run.state import PHASES, TRANSITIONS, Phase, Signal, State


def after(signals):
    run = Run("run", "run")
    for signal in signals.split():
        run.signal(Signal(signal))
    return run


@pytest.mark.parametrize(
    ("signals", "phase", "finishing", "ended"),
    [
        ("", "starting", False, False),
        ("step evaluation", "evaluating", False, False),
        ("step save", "saving", False, False),
        ("step save task_end", "training", False, False),
        ("evaluation start_up", "starting", False, False),
        ("step loop_end", "training", True, False),
        ("step loop_end evaluation", "evaluating", True, False),
        ("step evaluation loop_end", "evaluating", True, False),
        ("step save loop_end", "saving", True, False),
        ("step loop_end save task_end", "training", True, False),
        ("step loop_end step", "training", False, False),
        ("step loop_end save clean_exit", "finished", True, True),
        ("step clean_exit", "finished", False, True),
        ("step clean_exit loop_end", "finished", True, True),
        ("step loop_end clean_exit death", "crashed", False, True),
        ("step loop_end clean_exit requeue", "finished", True, True),
        ("step death evaluation save task_end loop_end clean_exit suspend", "crashed", False, True),
        ("step death step", "training", False, False),
        ("step death launch", "starting", False, False),
        ("step cancel", "cancelled", False, True),
        ("step cancel requeue", "queued", False, False),
        ("step suspend save", "queued", False, False),
        ("step suspend dequeue", "starting", False, False),
        ("step dequeue", "training", False, False),
    ],
)
def test_signals_lead_to_a_state(signals, phase, finishing, ended):
    run = after(signals)
    assert (run.phase, run.finishing, run.ended) == (Phase(phase), finishing, ended)


def test_every_state_can_be_reached_and_left_and_has_a_phase():
    reached = {State.STARTING}
    for _ in State:
        reached |= {target for (state, _), target in TRANSITIONS.items() if state in reached}
    assert reached == set(State) == set(PHASES)
    assert {TRANSITIONS[state, Signal.LAUNCH] for state in State} == {State.STARTING}


def test_the_table_is_the_only_writer_of_a_runs_state():
    writes = [
        (file.name, ast.unparse(node))
        for file in Path(alerter.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and node.attr == "state" and isinstance(node.ctx, ast.Store)
        if ast.unparse(node.value).endswith("run") or (file.name, file.parent.name) == ("facts.py", "run")
    ]
    assert writes == [("facts.py", "self.state")]
