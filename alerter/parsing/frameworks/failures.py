"""How programs die: Python, CUDA, NCCL, JAX, TensorFlow, the disk and the hardware.

A line gives one error, so order matters: harmless ones first, then root causes before what they bring down (NCCL
reports a CUDA error, and CUDA an ECC fault), and last any exception at all.
"""

from alerter.model import Cause
from alerter.parsing.format import Format, Signature
from alerter.parsing.frameworks.rows import any_case, exception, exited, fatal, frame, recovered, traceback, uncaught

_RAISED = r"(?:\w(?:Error|Exception)(?:\(\w+\))?:|what\(\):|terminated with exception)"
_A_WARNING = r"\bWARN(?:ING)?\b|\[W\d* |\bW\d{4} |: W |(?i:\b(?:retry|retrying|cuInit)\b)"
_ADVICE = r"(?i:\b(?:to avoid|to prevent|in case|if you)\b)"
_WARNING_OR_ADVICE = f"{_A_WARNING}|{_ADVICE}"
_A_METRIC = (
    r"(?<!Key)(?<!Assertion)(?<!Value)Error: +[-+]?[\d.]+(?:e[-+]?\d+)?(?:%|$|,| +\w+:| +\|)"  # MeanAbsoluteError: 0.31
)


def _fatal_if_raised(cause: Cause, *literals: str) -> tuple[Signature, Signature]:
    """Words that kill when they are raised. Merely printed, they may come from a handler that carries on."""
    return (
        fatal(*literals, regex=_RAISED, unless=r"\bWARNING\b", cause=cause),
        exception(*literals, unless=_WARNING_OR_ADVICE, cause=cause),
    )


_OOM = r"(?:out ?of ?memory|\boom\b)"
_CARRIES_ON = r"(?:skip|retry|recover|reducing|halving|falling back|trying (?:again|with))"

_HARMLESS = (
    recovered("Exception ignored ", "--- Logging error ---", "Error in atexit._run_exitfuncs"),
    recovered(".nfs0", regex=r"Errno 16", cause=Cause.EXCEPTION),  # multiprocessing, clearing up on NFS
    recovered(
        *any_case("out of memory", "oom"),
        "OutOfMemory",
        regex=rf"(?i){_OOM}.{{0,80}}\b{_CARRIES_ON}|\b{_CARRIES_ON}\w* .{{0,40}}{_OOM}",
        cause=Cause.CUDA_OOM,
    ),
)

_HARDWARE = (
    # The other Xids are a program's own faults (13, 31, 43), clean-up after one (45), or only for information.
    fatal("Xid", regex=r"\bXid(?: \([^)]*\))?:? (?:48|6[24]|7[49]|9[45]|119|120|140)\b", cause=Cause.HARDWARE),
    *_fatal_if_raised(
        Cause.HARDWARE,
        *("uncorrectable ECC", "Uncorrectable ECC", "ECC_UNCORRECTABLE", "cudaErrorECCUncorrectable"),
        *("uncorrectable NVLink", "NVLINK_UNCORRECTABLE", "over nvlink or a hardware error"),
        *("fallen off the bus", "GPU is lost", "Unable to determine the device handle for", "GPU Hang"),
        *("HBM MULTI BIT ECC ERROR", "UCE ERROR"),
    ),
    fatal("HW Exception by GPU", cause=Cause.HARDWARE),
)

_DISK = (
    # A logger's or an uploader's thread can meet a full disk while training carries on.
    exception(
        *("No space left on device", "Disk quota exceeded", "Read-only file system", "Stale file handle"),
        *("Input/output error", "Transport endpoint is not connected", "transport endpoint shutdown"),
        *("not enough space on the disk", "Not enough disk space", "disk is full", "File too large"),
        *("[Errno 28]", "[Errno 122]"),  # the words after them follow the locale
        unless=_WARNING_OR_ADVICE,
        cause=Cause.DISK,
    ),
    *_fatal_if_raised(Cause.DISK, "PytorchStreamWriter failed writing", "] . unexpected pos "),
)

_MEMORY = (
    *_fatal_if_raised(
        Cause.HOST_OOM,
        *("DefaultCPUAllocator: ", "std::bad_alloc", "_ArrayMemoryError", "Cannot allocate memory"),
        *("node running low on memory", "out of shared memory", "insufficient shared memory"),
        *("[Errno 12]", "paging file is too small"),
    ),
    exception("MemoryError", regex=r"(?<![\w.])MemoryError(?::|$)", cause=Cause.HOST_OOM),
    exited("Out of memory: Kill", "out of memory: Kill", "OOMKilled", cause=Cause.HOST_OOM),
    *_fatal_if_raised(
        Cause.CUDA_OOM,
        *(f"{device} out of memory" for device in ("CUDA", "HIP", "XPU", "NPU", "MPS backend")),
        *("CUDA error: out of memory", "CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation", "_STATUS_ALLOC_FAILED"),
        *("Cuda failure 2 ", "Cuda failure 'out of memory'", "[CUDA]: out of memory", "(2) : out of memory"),
        *("OutOfMemoryError:", "OOM when allocating tensor", "Out of memory error on GPU"),
        *("hipErrorOutOfMemory", "HSA_STATUS_ERROR_OUT_OF_RESOURCES"),
        *(
            "RESOURCE_EXHAUSTED: Out of memory",
            "Resource exhausted: Out of memory",
            "Ran out of memory in memory space",
        ),
        *("RESOURCE_EXHAUSTED: Error allocating", "RESOURCE_EXHAUSTED: Attempting to", "ResourceExhaustedError:"),
    ),
    fatal("EL0004", regex=r"\bEL0004\b.{0,80}(?:Failed to allocate|Allocation)", cause=Cause.CUDA_OOM),  # Ascend
    exception("Failed to CUDA calloc ", cause=Cause.CUDA_OOM),  # NCCL's own buffers
    fatal("out of memory", regex=rf"(?:{_RAISED}|CUDA E(?:RROR|rror)).*out of memory", cause=Cause.CUDA_OOM),
    exception(
        *any_case("out of memory"),
        regex=r"(?i)\b(?:cuda|gpu|hip).{0,60}out of memory",
        unless=_WARNING_OR_ADVICE,
        cause=Cause.CUDA_OOM,
    ),
)

_ASCEND_CODES = ("EE9999", "EZ9999", "EI0002")

_CUDA = (
    *_fatal_if_raised(
        Cause.CUDA_ERROR,
        *("CUDA error", "CUDA Error", "Cuda error", "HIP error", "cuda runtime error", "CUDA driver error"),
        *("CUDA_ERROR_", "CUBLAS_STATUS_", "CUDNN_STATUS_", "cuDNN error", "Triton Error [CUDA]", "cuFFT error"),
        *("device-side assert triggered", "illegal memory access was", "unspecified launch failure"),
        *("CUDA unknown error", "CUDA driver initialization failed"),
        *("HIPBLAS_STATUS_", "miopenStatus", "NPU function error: ", "NPU error, error code"),
    ),
    fatal("HSA_STATUS_ERROR_", regex=r"borting with error ?: HSA_STATUS_ERROR_", cause=Cause.CUDA_ERROR),
    # Ascend's runtime prints codes. One device's wait times out when another has failed.
    fatal(
        *_ASCEND_CODES, regex=r"\bE[EIZ]\d{4}\b.{0,200}(?i:wait\w*(?: \w+){0,6} time(?:s |d )?out)", cause=Cause.NCCL
    ),
    fatal(*_ASCEND_CODES, regex=r"\bE[EZ]9999\b.{0,80}The error from device", cause=Cause.CUDA_ERROR),
    fatal(*_ASCEND_CODES, regex=r"\bE[EZ]9999: Inner Error!"),
    fatal("[CUDA ERROR]", "[cuBLAS ERROR]", "Memory access fault by GPU", cause=Cause.CUDA_ERROR),
    fatal("], thread: [", regex=r"Assertion `.* failed", cause=Cause.CUDA_ERROR),
)

_COLLECTIVES = (
    # Every rank prints this, and names the one whose watchdog fired.
    fatal(
        "Received a dump signal due to a collective timeout",
        regex=r"Received a dump signal due to a collective timeout(?: from +rank (?P<timed_out_rank>\d+))?",
        cause=Cause.NCCL,
    ),
    fatal(
        " failed to pass monitoredBarrier",
        regex=r"Ranks? (?P<missing_rank>\d+)[\d, ]* failed to pass monitoredBarrier",
        cause=Cause.NCCL,
    ),
    fatal(
        "but didn't join collective",
        regex=r"\[(?P<missing_rank>\d+)[\d, ]*\] finished collective #\d+, but didn't join",
        cause=Cause.NCCL,
    ),
    fatal(
        *("Watchdog caught collective operation timeout", "Some NCCL operations have failed or timed out"),
        *("watchdog got stuck", "Heartbeat monitor timed out", "taking the entire process down"),
        "Observed flight recorder dump signal",
        cause=Cause.NCCL,
    ),
    *_fatal_if_raised(
        Cause.NCCL,
        *("NCCL error", "NCCL Error", "NCCL communicator was aborted", "DistBackendError:", "NCCL operation nccl"),
        *("ncclSystemError", "ncclInternalError", "ncclRemoteError", "ncclUnhandledCudaError", "ncclInvalidUsage"),
        *("setting up NCCL communicator", "HCCL error", "HCCL function error"),
    ),
    exception("gloo/transport/", regex=_RAISED, cause=Cause.NCCL),
)

_SIGNALS = (
    fatal("KeyboardInterrupt", regex=r"KeyboardInterrupt(?::? *$|, attempting graceful)", cause=Cause.CANCELLED),
    fatal("nterrupted by user", "Exiting from training early", cause=Cause.CANCELLED),
    fatal("` is detected by the operating system", cause=Cause.SIGNAL),
    fatal("is killed by signal", regex=r"DataLoader worker \(pid \d+\) is killed by signal", cause=Cause.SIGNAL),
    fatal(
        "Fatal Python error: ",
        "Caught signal 11 ",
        "Caught signal 7 ",
        "*** Process received signal",
        cause=Cause.SIGNAL,
    ),
    fatal("*** SIG", regex=r"\*\*\* (?P<signal>SIG[A-Z]+) .{0,20}received"),
)

_TRAINING_SCRIPT = r"(?=[\w.-]{0,60}(?i:train|main|run|tun[ei]|sft|[dpr]po))[\w.-]{1,80}\.py"

_EXCEPTIONS = (
    traceback("Traceback (most recent call last)"),
    uncaught(
        "in <module>",
        regex=rf'(?:File "|\| )(?![^"|]*-packages/)(?P<file>(?:[^"|]*[/\\])?{_TRAINING_SCRIPT})'
        r'(?:", line |:)(?P<line>\d+),? in (?P<function><module>)',
    ),
    frame(
        'File "',
        regex=r'File "(?![^"]*(?:-packages|python[\d.]+|Lib)[/\\])(?P<file>[^"<]+\.py)", line (?P<line>\d+)'
        r"(?:, in (?P<function>[\w<>]+))?",
    ),
    fatal("HYDRA_FULL_ERROR=1 for a complete stack trace"),  # Hydra catches the error only to print it and exit
    fatal("terminate called after throwing", "terminate called without", cause=Cause.EXCEPTION),
    exception(
        *("Error", "Exception", "StopIteration", "_queue.Empty"),
        regex=r"(?<![\w.'\"`(:])(?:[a-z_]\w*\.)*(?:[A-Z]\w*(?:Error|Exception)|Exception|StopIteration|(?<=\.)Empty)"
        r"(?:\(\w+\))?(?::(?!:)|$)|(?<=[\]:])[A-Z]\w*Error:(?!:)",
        # An exception's own message may well give advice.
        unless=rf"{_A_WARNING}|{_ADVICE}.{{0,120}}(?:Error|Exception)|\bINFO\b|frame #\d|{_A_METRIC}"
        r"|ERROR\W+Exception:$",  # a logger's heading for the traceback below
        cause=Cause.EXCEPTION,
    ),
    exception(
        *("Invalid: ", "Failed: ", "Timeout: ", "Expired: "),
        regex=r"(?<![\w./])(?:[a-z_]\w*\.)+(?P<type>\w*(?:Invalid|Failed|Timeout|Expired)): ",
        unless=_WARNING_OR_ADVICE,
        cause=Cause.EXCEPTION,
    ),
    fatal(", stopping training", regex=r"Loss is -?(?:nan|inf), stopping training", cause=Cause.EXCEPTION),
    # A program that never began has no traceback either.
    fatal(
        *(": can't open file '", ": No module named ", ": error: "),
        regex=r"\bpython[\d.]*: (?:can't open file|No module named (?!pip))"
        r"|[\w.-]{1,80}: error: (?:the following arguments|unrecognized arguments|argument -)|\.py: error: ",
        cause=Cause.EXCEPTION,
    ),
    # C and C++ programs have no traceback, but often name the place.
    fatal(
        *("Error: ", "ERROR: ", "error: ", "Assertion ", "Check failed: "),
        regex=r"(?:Error|ERROR|error): .{1,200} at \S+\.(?:cu|cuh|cpp|cc|c|h):\d"
        r"|Assertion [`'].{1,200} failed|Check failed: ",
        unless=_WARNING_OR_ADVICE,
        cause=Cause.EXCEPTION,
    ),
)

FAILURES = Format(
    name="failures",
    signatures=(*_HARMLESS, *_HARDWARE, *_DISK, *_MEMORY, *_CUDA, *_COLLECTIVES, *_SIGNALS, *_EXCEPTIONS),
)
