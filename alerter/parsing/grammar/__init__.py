"""What one line reports, whoever printed it. Nothing here remembers another line, so `layouts` can cache it all.

shapes     `step 40 | loss 2.5` -> `step # | loss §`
rewrites   unusual spellings -> ordinary ones
segments   one line -> its reports and progress bars
fields     -> keys, values and units
names      -> what each field means, by the tables in vocabulary and units
splits     -> whether each field is training's or an evaluation's
counters   -> step, epoch and batch
prose      rules out settings, code and sentences
claims     -> which field could be the loss
extractor  -> which value gives each metric
readings   puts these together
"""
