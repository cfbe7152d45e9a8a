"""Finding a run's metrics files and checkpoint folders with no configuration. `Finder` is the service.

`walk` finds candidates near a run, `claims` weighs one run's claim to one candidate, and `ties` decides between runs.
"""
