"""Bytes to samples and events. Start at `decoder`, and at `reader` for text.

lines        bytes -> whole, clean lines
dialect      picks the few lines that could matter
tables       a row -> named fields
grammar/     a line -> what it reports, by its shape alone
context/     settles that from earlier lines, and makes the records
events       a line -> events, by the rows in frameworks/
prefixes     who wrote a line, and (with timestamps) when
metrics_files/  TensorBoard and W&B files
custom       what users add in YAML
"""
