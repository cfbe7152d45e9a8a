"""Frameworks for speech and translation."""

from alerter.model import Cause
from alerter.parsing.format import Format
from alerter.parsing.frameworks.rows import (
    NUMBER,
    epoch,
    evaluation,
    exited,
    fatal,
    finished,
    overflow,
    resume,
    saved_regardless,
    saving_routinely,
    stopped_early,
    training_ended,
    training_start,
)

ESPNET = Format(
    name="espnet",
    signatures=(
        training_start("INFO: Model structure:"),
        resume("The training was resumed using "),
        epoch("epoch started", regex=r"(?<!\d)(?P<epoch>\d+)/\d+epoch started"),
        # It saves after every epoch without a word, and then says one of these.
        saved_regardless("The best model has been updated: ", "There are no improvements in this epoch"),
        fatal("The gradients at all steps are invalid in this epoch", cause=Cause.EXCEPTION),
        training_ended("The training was finished at "),
        stopped_early("[Early stopping] "),
        # Kaldi's run.pl, which launches its recipes, signs the log off.
        finished("# Ended (code 0) at "),
        exited("# Ended (code ", regex=r"# Ended \(code (?P<status>[1-9]\d*)"),
    ),
)

ICEFALL = Format(
    name="icefall",
    signatures=(
        training_start(" About to create model"),
        saving_routinely("Saving checkpoint to ", regex=r"Saving checkpoint to (?P<path>\S*/epoch-\d+\.pt)$"),
        overflow("Grad scale is small: ", regex=rf"Grad scale is small: (?P<scale_to>{NUMBER})"),
        fatal("grad_scale is too small, exiting", cause=Cause.EXCEPTION),
        finished(" Done!", regex=r"INFO \[train\w*\.py:\d+\] (?:\(\d+/\d+\) )?Done!"),
    ),
)

WENET = Format(
    name="wenet", signatures=(epoch(" TRAIN info lr ", regex=r"Epoch (?P<epoch>\d+) (?:Step \d+ )?TRAIN info"),)
)

OPENNMT = Format(
    name="opennmt",
    signatures=(
        training_start("Start training loop and validate", "Start training loop without"),
        evaluation("Validation perplexity: "),
    ),
)

SPEECHBRAIN = Format(
    name="speechbrain",
    signatures=(
        training_start("speechbrain.core - INFO - Beginning experiment!", "speechbrain.core - Beginning experiment!"),
        epoch("Going into epoch ", regex=r"Going into epoch (?P<epoch>\d+)"),
    ),
)

SPEECH = (ESPNET, ICEFALL, WENET, OPENNMT, SPEECHBRAIN)
