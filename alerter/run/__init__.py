"""What is known of a run, worked out from its records and the scheduler's reports. Start at `lifecycle`.

state        the states of a run, and the one table of transitions
facts        the run, its launches, saves and death, as data
view         the same, read only, for rules
boundaries   the ordered tests for the start of a new launch
progress     which reports are new, and how far the run has come (with `counter`, `position` and `trainer_steps`)
death        the errors of many ranks -> one cause
ending       whether a launch is really over
"""
