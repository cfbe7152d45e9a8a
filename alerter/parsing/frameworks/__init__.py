"""What is known of each framework's lines, as tables.

The first row that fits a line wins, so specific rows come before general ones. Every row applies to every log:
nothing has to guess which framework wrote it, and so a row must not match another framework's lines wrongly.
"""

from alerter.parsing.format import Format
from alerter.parsing.frameworks.checkpoints import CHECKPOINTS
from alerter.parsing.frameworks.failures import FAILURES
from alerter.parsing.frameworks.general import GENERAL
from alerter.parsing.frameworks.launchers import LAUNCHERS
from alerter.parsing.frameworks.outputs import OUTPUTS
from alerter.parsing.frameworks.pretraining import PRETRAINING
from alerter.parsing.frameworks.speech import SPEECH
from alerter.parsing.frameworks.trainers import TRAINERS
from alerter.parsing.frameworks.vision import VISION

FORMATS: tuple[Format, ...] = (
    *PRETRAINING,
    *TRAINERS,
    *VISION,
    *SPEECH,
    *LAUNCHERS,
    CHECKPOINTS,
    FAILURES,
    GENERAL,
    OUTPUTS,
)
