"""A tiny regression under Lightning. An epoch is 100 steps."""

import os
from pathlib import Path

import faults
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, TensorDataset


class Regression(lightning.LightningModule):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault
        self.layers = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))

    def training_step(self, batch, index):
        inputs, targets = batch
        loss = self.fault.in_step(self.global_step + 1, torch.nn.functional.mse_loss(self.layers(inputs), targets))
        self.log("train_loss", loss)
        return loss

    def on_save_checkpoint(self, checkpoint):
        self.fault.in_save(self.global_step, checkpoint)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=3e-4)


def main():
    flags = faults.parser(__doc__)
    flags.add_argument("--keep", type=int, help="save_top_k: -1 keeps all")
    options = flags.parse_args()
    lightning.seed_everything(0)
    inputs = torch.randn(3200, 16)
    data = TensorDataset(inputs, inputs.sum(1, keepdim=True) + torch.randn(3200, 1))
    saving = faults.given(every_n_train_steps=options.save_every, save_top_k=options.keep)
    trainer = lightning.Trainer(
        max_steps=options.steps,
        callbacks=[ModelCheckpoint(**saving)] if saving else None,
        **faults.given(default_root_dir=options.output, log_every_n_steps=options.log_every),
    )
    saves = Path(trainer.default_root_dir).glob("lightning_logs/*/checkpoints/*.ckpt") if options.resume else ()
    checkpoint = max(saves, key=os.path.getmtime, default=None)
    model = Regression(faults.Fault(options, is_armed=checkpoint is None))
    trainer.fit(model, DataLoader(data, batch_size=32, shuffle=True), ckpt_path=checkpoint)


if __name__ == "__main__":
    main()
