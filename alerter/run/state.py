"""The states of a run, and every transition between them.

`Run.signal` looks a transition up here, and is the only writer of a run's state. A signal that the table does not list
for a state leaves the run in that state.
"""

from enum import StrEnum, auto


class Phase(StrEnum):
    """A state as rules and people see it."""

    STARTING = auto()
    TRAINING = auto()
    EVALUATING = auto()
    SAVING = auto()
    QUEUED = auto()  # pending, requeued or suspended in the scheduler
    FINISHED = auto()
    CRASHED = auto()
    CANCELLED = auto()


class State(StrEnum):
    STARTING = auto()
    TRAINING = auto()
    EVALUATING = auto()
    SAVING = auto()
    FINISHING = auto()  # the training loop is over, but a save, a test or another stage may follow
    FINAL_EVALUATION = auto()
    FINAL_SAVE = auto()
    QUEUED = auto()
    FINISHED = auto()
    EXITED = auto()  # without an error, and without the log showing an end of training
    CRASHED = auto()
    CANCELLED = auto()


class Signal(StrEnum):
    LAUNCH = auto()
    STEP = auto()
    LOOP_END = auto()  # the last step, or a line that says that training is over
    EVALUATION = auto()
    SAVE = auto()
    TASK_END = auto()  # an evaluation or a save has ended
    START_UP = auto()  # there has been no step yet, so whatever has just ended was preparation
    REQUEUE = auto()
    SUSPEND = auto()
    DEQUEUE = auto()  # the scheduler runs the job again
    CLEAN_EXIT = auto()
    DEATH = auto()
    CANCEL = auto()


_IN_LOOP = (State.STARTING, State.TRAINING, State.EVALUATING, State.SAVING)
_AFTER_LOOP = (State.FINISHING, State.FINAL_EVALUATION, State.FINAL_SAVE)
_ACTIVE = (*_IN_LOOP, *_AFTER_LOOP)
_ANY = tuple(State)

_TABLE: list[tuple[Signal, tuple[State, ...], State]] = [
    (Signal.LAUNCH, _ANY, State.STARTING),
    (Signal.STEP, _ANY, State.TRAINING),
    (Signal.LOOP_END, (State.STARTING, State.TRAINING), State.FINISHING),
    (Signal.LOOP_END, (State.EVALUATING,), State.FINAL_EVALUATION),
    (Signal.LOOP_END, (State.SAVING,), State.FINAL_SAVE),
    (Signal.LOOP_END, (State.EXITED,), State.FINISHED),
    (Signal.EVALUATION, _IN_LOOP, State.EVALUATING),
    (Signal.EVALUATION, _AFTER_LOOP, State.FINAL_EVALUATION),
    (Signal.SAVE, _IN_LOOP, State.SAVING),
    (Signal.SAVE, _AFTER_LOOP, State.FINAL_SAVE),
    (Signal.TASK_END, _IN_LOOP, State.TRAINING),
    (Signal.TASK_END, _AFTER_LOOP, State.FINISHING),
    (Signal.START_UP, (*_ACTIVE, State.FINISHED), State.STARTING),
    (Signal.REQUEUE, (*_ACTIVE, State.CRASHED, State.CANCELLED), State.QUEUED),
    (Signal.SUSPEND, _ACTIVE, State.QUEUED),
    (Signal.DEQUEUE, (State.QUEUED,), State.STARTING),
    (Signal.CLEAN_EXIT, _AFTER_LOOP, State.FINISHED),
    (Signal.CLEAN_EXIT, (*_IN_LOOP, State.QUEUED), State.EXITED),
    (Signal.DEATH, _ANY, State.CRASHED),
    (Signal.CANCEL, _ANY, State.CANCELLED),
]
TRANSITIONS = {(state, signal): target for signal, states, target in _TABLE for state in states}

PHASES = {State(phase): phase for phase in Phase} | {
    State.FINISHING: Phase.TRAINING,
    State.FINAL_EVALUATION: Phase.EVALUATING,
    State.FINAL_SAVE: Phase.SAVING,
    State.EXITED: Phase.FINISHED,
}
LOOP_OVER = frozenset({*_AFTER_LOOP, State.FINISHED})
ENDED = frozenset({State.FINISHED, State.EXITED, State.CRASHED, State.CANCELLED})
