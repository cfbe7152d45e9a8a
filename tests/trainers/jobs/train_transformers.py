"""A tiny language model under the Transformers Trainer. It downloads nothing."""

from pathlib import Path

import faults
import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint

VOCABULARY = 64
LENGTH = 16


class FaultyTrainer(Trainer):
    fault = None

    def compute_loss(self, *args, **kwargs):
        return self.fault.in_step(self.state.global_step + 1, super().compute_loss(*args, **kwargs))

    def _save_optimizer_and_scheduler(self, output_dir):
        state_dict = self.optimizer.state_dict

        def with_fault():
            state = state_dict()
            self.fault.in_save(self.state.global_step, state)
            return state

        self.optimizer.state_dict = with_fault
        super()._save_optimizer_and_scheduler(output_dir)
        del self.optimizer.state_dict


def counting_sequences():
    starts = torch.randint(VOCABULARY, (2048, 1))
    return [{"input_ids": row, "labels": row} for row in (starts + torch.arange(LENGTH)) % VOCABULARY]


def main():
    flags = faults.parser(__doc__)
    flags.add_argument("--keep", type=int, help="save_total_limit")
    flags.add_argument("--report-to", help="tensorboard or wandb")
    options = flags.parse_args()
    set_seed(0)
    arguments = TrainingArguments(
        max_steps=options.steps,
        **faults.given(
            output_dir=options.output,
            save_steps=options.save_every,
            logging_steps=options.log_every,
            save_total_limit=options.keep,
            report_to=options.report_to,
        ),
    )
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=VOCABULARY, **shape))
    trainer = FaultyTrainer(model=model, args=arguments, train_dataset=counting_sequences())
    can_resume = options.resume and Path(arguments.output_dir).is_dir()
    checkpoint = get_last_checkpoint(arguments.output_dir) if can_resume else None
    trainer.fault = faults.Fault(options, is_armed=checkpoint is None)
    trainer.train(resume_from_checkpoint=checkpoint)


if __name__ == "__main__":
    main()
