"""The protobuf fields that are read from metrics files. Every other field is skipped by the library.

The makers' own modules take ten times as long to import, and W&B's change between releases. Strings are declared as
bytes, so that invalid UTF-8 in one of them does not lose the whole record.
"""

from functools import cache
from typing import Any

MAX_RECORD_BYTES = 1 << 20  # a larger record holds images or a graph, and is skipped unread

# message -> field -> (number, type). A type in a list is repeated.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    # TensorBoard
    "Event": {"wall_time": (1, "double"), "step": (2, "int64"), "summary": (5, "Summary"), "session": (7, "Session")},
    "Session": {"status": (1, "int32")},
    "Summary": {"values": (1, ["Value"])},
    "Value": {"tag": (1, "bytes"), "simple_value": (2, "float"), "tensor": (8, "Tensor")},
    "Tensor": {"dtype": (1, "int32"), "content": (4, "bytes"), "floats": (5, ["float"]), "doubles": (6, ["double"])},
    # W&B
    "Record": {
        "history": (2, "History"),
        "output": (4, "Output"),
        "stats": (7, "Stats"),
        "output_raw": (13, "Output"),
        "run": (17, "Run"),
        "exit": (18, "Exit"),
        "environment": (26, "Environment"),
    },
    "History": {"items": (1, ["Item"]), "step": (2, "Step")},
    "Item": {
        "key": (1, "bytes"),
        "nested_key": (2, ["bytes"]),
        "integer": (5, "sint64"),
        "number": (6, "double"),
        "value_json": (16, "bytes"),
    },
    "Step": {"num": (1, "int64")},
    "Output": {"stream": (1, "int32"), "timestamp": (2, "Timestamp"), "text": (3, "bytes")},
    "Stats": {"timestamp": (2, "Timestamp")},
    "Run": {"host": (13, "bytes"), "start_time": (17, "Timestamp")},
    "Exit": {"exit_code": (1, "int32"), "not_complete": (3, "bool")},
    "Environment": {"host": (12, "bytes"), "slurm": (27, ["Pair"])},
    "Pair": {"key": (1, "bytes"), "value": (2, "bytes")},
    "Timestamp": {"seconds": (1, "int64"), "nanos": (2, "int32")},
}


def parse_message(name: str, data: bytes) -> Any:
    """The message, or None if the bytes are not one."""
    classes, decode_error = _load()
    try:
        return classes[name].FromString(data)
    except decode_error:
        return None


@cache
def _load() -> tuple[dict[str, Any], type[Exception]]:
    from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="metrics_files.proto", syntax="proto2")
    for name, fields in _MESSAGES.items():
        described = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            label = kinds.LABEL_REPEATED if isinstance(kind, list) else kinds.LABEL_OPTIONAL
            field = described.field.add(name=field_name, number=number, label=label)
            type_name = kind[0] if isinstance(kind, list) else kind
            if type_name in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{type_name}"
            else:
                field.type = getattr(kinds, f"TYPE_{type_name.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    classes = {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _MESSAGES}
    return classes, message.DecodeError
