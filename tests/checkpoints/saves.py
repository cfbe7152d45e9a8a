"""Checkpoints in the frameworks' formats and layouts, made without the frameworks."""

import io
import json
import os
import pickle
import struct
import zipfile
from typing import NamedTuple

NAN, INF = float("nan"), float("inf")
STORAGES = {"F64": "DoubleStorage", "F32": "FloatStorage", "F16": "HalfStorage", "BF16": "BFloat16Storage"}
globals().update({name: type(name, (), {"__module__": __name__}) for name in STORAGES.values()})


def _rebuild_tensor_v2(*arguments):
    raise AssertionError("a checkpoint was unpickled")


class Storage(NamedTuple):
    tensor: "Tensor"


class Tensor:
    def __init__(self, value=0.5, count=256, kind="F32"):
        self.kind, self.count = kind, count
        code = {"F64": "d", "F16": "e"}.get(kind, "f")
        self.data = struct.pack(f"<{code}", value)[2 if kind == "BF16" else 0 :] * count

    def __reduce__(self):
        return _rebuild_tensor_v2, (Storage(self), 0, (self.count,), (1,), False, {})


def weights(value=0.5, **options):
    return {f"layers.{layer}.weight": Tensor(value, **options) for layer in range(3)}


def torch_zip(state, *, protocol=2, without=()):
    tensors, pickled, archive = [], io.BytesIO(), io.BytesIO()

    class Pickler(pickle.Pickler):
        def persistent_id(self, thing):
            if isinstance(thing, Storage):
                tensors.append(thing.tensor)
                kind = globals()[STORAGES[thing.tensor.kind]]
                return "storage", kind, str(len(tensors) - 1), "cpu", thing.tensor.count
            return None

    Pickler(pickled, protocol).dump(state)
    records = {"data.pkl": pickled.getvalue(), **{f"data/{key}": each.data for key, each in enumerate(tensors)}}
    with zipfile.ZipFile(archive, "w") as writer:
        for name, data in {**records, "version": b"3\n"}.items():
            if name not in without:
                writer.writestr(zipfile.ZipInfo(f"archive/{name}"), data)
    return archive.getvalue()


def safetensors(tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, tensor in tensors.items():
        offsets = [len(data), len(data) + len(tensor.data)]
        header[name] = {"dtype": tensor.kind, "shape": [tensor.count], "data_offsets": offsets}
        data += tensor.data
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def distcp(tensors):
    return torch_zip(100) + b"".join(map(torch_zip, tensors.values()))


# Each layout gives the files of a save, from the folder that holds the saves, in the order in which they are written.


def trainer(step, value=0.5):
    files = {
        "config.json": b"{}",
        "model.safetensors": safetensors(weights(value)),
        "training_args.bin": torch_zip("arguments"),
        "optimizer.pt": torch_zip({"state": {0: {"exp_avg": Tensor(value, 1024)}}}),
        "scheduler.pt": torch_zip({"last_epoch": step}),
        "rng_state.pth": torch_zip({"python": 1}),
        "trainer_state.json": b"{}",
    }
    return {f"checkpoint-{step}/{name}": data for name, data in files.items()}


def lightning(step, value=0.5):
    state = {"global_step": step, "state_dict": weights(value), "callbacks": {"best_score": Tensor(INF, 1)}}
    return {f"epoch={step // 100}-step={step}.ckpt": torch_zip(state)}


def deepspeed(step, value=0.5, ranks=2):
    files = {f"global_step{step}/mp_rank_00_model_states.pt": torch_zip({"module": weights(value)})}
    for rank in range(ranks):
        name = f"global_step{step}/zero_pp_rank_{rank}_mp_rank_00_optim_states.pt"
        files[name] = torch_zip({"flat": [Tensor(value, 4096 // ranks)]})
    return files | {"latest": f"global_step{step}".encode()}


def megatron(step, value=0.5, ranks=2):
    data = torch_zip({"iteration": step, "model": weights(value)})
    files = {f"iter_{step:07d}/mp_rank_{rank:02d}/model_optim_rng.pt": data for rank in range(ranks)}
    return files | {"latest_checkpointed_iteration.txt": str(step).encode()}


def distributed(step, value=0.5, ranks=2):
    data = distcp(weights(value))
    return {f"step-{step}/__{rank}_0.distcp": data for rank in range(ranks)} | {f"step-{step}/.metadata": b"\x80\x04."}


def orbax(step, value=0.5, suffix=""):
    files = {
        "_CHECKPOINT_METADATA": b"{}",
        "default/_METADATA": b"{}",
        f"default/ocdbt.process_0/d/{step:032x}": b"compressed" * 100,
        "default/manifest.ocdbt": b"manifest",
    }
    return {f"{step}{suffix}/{name}": data for name, data in files.items()}


def plain(step, value=0.5):
    return {f"step_{step}.safetensors": safetensors(weights(value))}


def pair(step, value=0.5):
    return {f"model_step{step}.pt": torch_zip(weights(value)), f"optim_step{step}.pt": torch_zip([Tensor(value)])}


def per_rank(step, value=0.5, ranks=3):
    data = torch_zip(weights(value))
    return {f"step_{step}/rank_{rank}.pt": data for rank in range(ranks)}


TYPED_LAYOUTS = (trainer, lightning, deepspeed, megatron, distributed, plain, pair, per_rank)
LAYOUTS = (*TYPED_LAYOUTS, orbax)


def write(folder, files, at=None):
    """As if at that time. Returns the save's path."""
    for name, data in files.items():
        path = folder / name
        changed = [path]
        while not changed[-1].exists():
            changed.append(changed[-1].parent)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        for each in changed if at else ():
            os.utime(each, (at, at))
    return folder / next(iter(files)).partition("/")[0]


def interruptions(files):
    """Each state in which a kill may leave the save: between two files, or within one that holds tensors."""
    items = list(files.items())
    for done, (name, data) in enumerate(items):
        if done:
            yield dict(items[:done])
        if name.endswith((".pt", ".pth", ".ckpt", ".safetensors", ".distcp")):
            yield {**dict(items[:done]), name: b""}
            yield {**dict(items[:done]), name: data[: len(data) // 2]}
