"""What starts a job and reports its end: schedulers, launchers, the shell, and W&B.

These mostly know only that a process died. A row without a cause takes one from its `status` or `signal` group if
a signal was at work, and otherwise leaves the cause to other lines.
"""

from alerter.model import Cause
from alerter.parsing.format import Format
from alerter.parsing.frameworks.rows import (
    any_case,
    banner,
    command_failed,
    culprit,
    exited,
    fatal,
    finished,
    job_failed,
    job_succeeded,
    launcher_start,
    requeued,
)

_STATUS = r"(?P<status>-?[1-9]\d*)"
_HOST = r"(?<![\w.-])(?P<host>[\w.-]+)"
_CANCELLED = r"\*\*\* (?:JOB|STEP) \S+ (?:ON \S+ )?CANCELLED AT \S+"
_HOSTS = r"(?P<host>(?:[\w.,-]|\[[\d,-]+\])+)"  # one, or a list such as gpu[07-08]
_TASK = rf"srun: error: {_HOSTS}: tasks? (?P<rank>\d+)[\d,-]*: "

SLURM = Format(
    name="slurm",
    signatures=(
        exited("DUE TO TIME LIMIT", "has exceeded its time limit and its allocation", cause=Cause.TIME_LIMIT),
        exited("DUE TO PREEMPTION", cause=Cause.PREEMPTED),
        requeued("DUE TO JOB REQUEUE", cause=Cause.PREEMPTED),
        exited("DUE TO NODE FAILURE", cause=Cause.NODE_FAILURE),
        exited("ode failure on ", regex=rf"[Nn]ode failure on {_HOSTS}", cause=Cause.NODE_FAILURE),
        exited("DUE TO TASK FAILURE", "DUE TO JOB NOT ENDING WITH SIGNALS"),
        exited("CANCELLED AT", regex=_CANCELLED, cause=Cause.CANCELLED),
        exited("oom-kill event", "oom_kill event", regex=r"Detected \d+ oom.kill event", cause=Cause.HOST_OOM),
        exited("Exceeded job memory limit", "exceeded memory limit (", unless="at some point", cause=Cause.HOST_OOM),
        exited("srun: error: ", regex=rf"{_TASK}Out Of Memory", cause=Cause.HOST_OOM),
        exited("srun: error: ", regex=rf"{_TASK}Exited with exit code {_STATUS}"),
        exited(
            "srun: error: ",
            regex=rf"{_TASK}(?:Killed|Segmentation|Aborted|Bus error|Illegal|Floating)",
            cause=Cause.SIGNAL,
        ),
        # Slurm itself sends SIGTERM, to the tasks that outlive the cause.
        exited(
            "srun: error: ",
            regex=r"srun: error: \S+ tasks? \S+ Terminated|srun: error: Unable to (?:create step|allocate)",
        ),
        exited("srun: Job step aborted"),
        exited("srun: sending Ctrl-C to ", cause=Cause.CANCELLED),
        fatal("error: execve(", regex=r"execve\(", cause=Cause.EXCEPTION),
        fatal("error: Could not open std", regex=r"Could not open std\w+ file", cause=Cause.EXCEPTION),
    ),
)

SUBMITIT = Format(
    name="submitit",
    signatures=(
        launcher_start("Starting with JobEnvironment("),
        exited("this job is timed-out", cause=Cause.TIME_LIMIT),
        exited("this job is preempted", cause=Cause.PREEMPTED),
        requeued("- Requeued job "),
        exited("Submitted job triggered an exception"),
        finished("- Job completed successfully"),
    ),
)

PBS = Format(
    name="pbs",
    signatures=(
        exited("PBS: job killed: ", regex=r"PBS: job killed: (?:walltime|cput)", cause=Cause.TIME_LIMIT),
        exited("PBS: job killed: ", regex=r"PBS: job killed: p?v?mem", cause=Cause.HOST_OOM),
        exited("PBS: job killed: node", cause=Cause.NODE_FAILURE),
        exited("PBS: job killed: "),
        # The report of resources that many sites add. PBS Pro gives 256 + the signal, and below 0 its own reasons.
        job_failed("Exit Status:   ", regex=r"^ +Exit Status: {3,}-29\b", cause=Cause.TIME_LIMIT),
        job_failed("Exit Status:   ", regex=r"^ +Exit Status: {3,}271\b", cause=Cause.CANCELLED),
        job_failed("Exit Status:   ", regex=r"^ +Exit Status: {3,}(?P<status>[1-9]\d*)"),
        job_succeeded("Exit Status:   ", regex=r"^ +Exit Status: {3,}0\b"),
    ),
)

LSF = Format(
    name="lsf",
    signatures=(
        job_failed("TERM_RUNLIMIT:", "TERM_CPULIMIT:", "TERM_DEADLINE:", "TERM_WINDOW:", cause=Cause.TIME_LIMIT),
        job_failed("TERM_MEMLIMIT:", "TERM_SWAP:", cause=Cause.HOST_OOM),
        job_failed("TERM_PREEMPT:", "TERM_RC:", cause=Cause.PREEMPTED),
        requeued("TERM_REQUEUE_", cause=Cause.PREEMPTED),
        job_failed("TERM_OWNER:", "TERM_ADMIN:", "TERM_FORCE_OWNER:", "TERM_FORCE_ADMIN:", cause=Cause.CANCELLED),
        job_failed("TERM_ZOMBIE:", cause=Cause.NODE_FAILURE),
        job_failed("TERM_EXTERNAL_SIGNAL:"),  # the next line says which
        job_failed("Exited with signal termination: ", regex=r"Exited with signal termination: (?P<signal>\w+)"),
        job_failed("Exited with exit code ", regex=rf"Exited with exit code {_STATUS}\.$"),
        job_succeeded("Successfully completed.", regex=r"(?<!\w )Successfully completed\.$"),
    ),
)

TORCHRUN = Format(
    name="torchrun",
    signatures=(
        launcher_start("Setting OMP_NUM_THREADS environment variable for each process", "Starting elastic_operator"),
        exited("failed (exitcode: ", regex=rf"failed \(exitcode: {_STATUS}\) local_rank: (?P<local_rank>\d+)"),
        exited(" death signal", regex=r"Received (?:Signals\.)?(?P<signal>\w+) death signal"),
        exited("SignalException: ", regex=r"SignalException: Process \d+ got signal: (?P<signal>\d+)"),
        exited(" closing signal SIG", regex=r"Sending process \d+ closing signal"),
        exited("ChildFailedError:", "ProcessRaisedException:"),
        exited(
            " terminated with ",
            regex=rf"process (?P<rank>\d+) terminated with (?:signal (?P<signal>SIG\w+)|exit code {_STATUS})",
        ),
        culprit("host      : ", regex=r"host {6}: (?P<host>[\w.-]+)$"),
        culprit("rank      : ", regex=r"rank {6}: (?P<rank>\d+) \(local_rank"),
    ),
)

ACCELERATE = Format(
    name="accelerate",
    signatures=(
        launcher_start("The following values were not passed to `accelerate launch`"),
        # The command between these words and the next row's may be thousands of characters long.
        exited("]' died with <Signals.", regex=r"\]' died with <Signals\.(?P<signal>SIG\w+)"),
        exited(
            "CalledProcessError: ",
            regex=r"CalledProcessError: Command '\['[^']*python[\d.]*', "
            rf"(?:.*non-zero exit status {_STATUS})?",
        ),
    ),
)

_MPI_PROCESS = r"process rank (?P<rank>\d+) with PID \d+(?: on node (?P<host>[\w.-]+))?"

MPI = Format(
    name="mpi",
    signatures=(
        exited(
            "noticed that process rank",
            regex=rf"{_MPI_PROCESS} exited on(?: signal (?P<signal>\d+))?",
        ),
        # Open MPI 5 breaks that message before the signal.
        exited("signal ", regex=r"(?:^|(?<=\d: )|(?<=\] ))signal (?P<signal>\d+)(?: \([A-Z][\w /]+\))?\.$"),
        exited("has exited due to process rank", regex=_MPI_PROCESS),
        fatal("was unable to launch the specified", "was unable to find the specified exec", cause=Cause.EXCEPTION),
        exited(
            "detected that one or more processes exited with non-zero", "BAD TERMINATION OF ONE OF YOUR APPLICATION"
        ),
        exited("Primary job  terminated normally, but", "MPI_ABORT was invoked on rank"),
        exited(
            "ORTE has lost communication with a remote daemon", "PRTE has lost communication", cause=Cause.NODE_FAILURE
        ),
        exited(" died from signal ", regex=rf"{_HOST}: rank (?P<rank>\d+) died from signal (?P<signal>\d+)"),
        exited(" exited with code ", regex=rf"{_HOST}: rank (?P<rank>\d+) exited with code {_STATUS}"),
        exited("ssh exited with exit code ", regex=rf"{_HOST}: ssh exited with exit code {_STATUS}"),
    ),
)

RAY = Format(
    name="ray",
    signatures=(
        launcher_start("Started a local Ray instance"),
        exited("has been marked dead because the detector", "NodeDiedError:", cause=Cause.NODE_FAILURE),
        exited("ActorDiedError:", "RayActorError:", "WorkerCrashedError:"),
        exited("' failed", regex=r"Job '[\w-]+' failed"),
        finished("' succeeded", regex=r"Job '[\w-]+' succeeded"),
    ),
)

_SIGNAL_NAMES = (
    "Killed",
    "Segmentation fault",
    "Aborted",
    "Bus error",
    "Illegal instruction",
    "Floating point exception",
)
_DEATH = "|".join((*_SIGNAL_NAMES, "Terminated", "Hangup"))

_NO_LAUNCH = r"(?i)fail|error|crash|done|rc=|download|connect|upload|request"

SHELL = Format(
    name="shell",
    signatures=(
        launcher_start("nohup: ignoring input"),
        # What people's retry loops say.
        banner(*any_case("attempt", "restart"), regex=r"(?i)\b(?:attempt|restart) #?\d", unless=_NO_LAUNCH),
        exited(
            *any_case("exited with", "failed with", "crashed with"),
            regex=rf"(?i)\b(?:training|job|script|run) \w+ with (?:exit )?(?:code|status):? {_STATUS}",
        ),
        exited(
            *_SIGNAL_NAMES,
            "Terminated",
            "Hangup",
            regex=rf"line \d+: +\d+ (?:{_DEATH})\b|(?<![a-z] )(?:{_DEATH}) +\(core dumped\)"
            rf"|(?<![\w:=,] )(?<![A-Za-z_])(?:{_DEATH})$",
            unless=r"(?:Terminated|Hangup|Killed) +(?:tail|sleep|watch|nvidia-smi|tensorboard|while|ssh)\b"
            r"|(?i:\b(?:sandbox\b|(?:completion|response|stderr): ))",  # a model's words, or those of its code
            cause=Cause.SIGNAL,
        ),
        # A program that never began has no traceback. Without `set -e`, a script goes on after any other command.
        fatal(
            ": command not found",
            regex=r"\b(?:python[\d.]*|torchrun|deepspeed|accelerate): command not found",
            cause=Cause.EXCEPTION,
        ),
        command_failed(
            *(": command not found", ": No such file or directory", ": Permission denied", ": unbound variable"),
            *(": syntax error", ": bad interpreter", ": cannot execute"),
            regex=r"(?:(?<=: )line \d+|\b(?:ba|z)?sh(?:: \d+)?): (?:\S+: ){0,2}"
            r"(?:command not found|No such file or|Permission denied|unbound variable"
            r"|syntax error|bad interp|cannot exec)",
            cause=Cause.EXCEPTION,
        ),
        command_failed(
            *("error while loading shared libraries: ", "CondaError: ", "CommandNotFoundError: "),
            *("EnvironmentNameNotFound: ", "EnvironmentLocationNotFound: "),
            *("Lmod has detected the following error", "Unable to locate a modulefile for"),
            cause=Cause.EXCEPTION,
        ),
        finished("Process finished with exit code 0"),
        exited("Process finished with exit code ", regex=rf"Process finished with exit code {_STATUS}"),
    ),
)

WANDB = Format(
    name="wandb",
    signatures=(
        launcher_start("wandb: Agent Starting Run: "),
        banner("Tracking run with wandb version"),
        finished("Waiting for W&B process to finish", regex=r"Waiting for W&B.*\(success\)"),
        exited("Waiting for W&B process to finish", regex=r"Waiting for W&B.*\(failed"),
        exited("wandb: Program failed with code"),
    ),
)

LAUNCHERS = (SLURM, SUBMITIT, PBS, LSF, TORCHRUN, ACCELERATE, MPI, RAY, SHELL, WANDB)
