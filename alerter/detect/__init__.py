"""What is normal for each metric of a run, and when it has left that. The numeric rules share all of it.

series      one metric: its profile, and a detector at each of two time scales
profile     what kind of series it is
detector    the level and noise of a series, its excursions, and the test of whether one is unusual
excursion   one stretch above the normal level
"""
