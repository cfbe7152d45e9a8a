"""Decoders for the binary files of experiment trackers. protobuf and the CRC library are imported on first use.

tfevents       TensorBoard's event files
wandb          W&B's `.wandb` files, whose framing is in wandb_records
protos         the few protobuf fields that the two need
tags           a tag -> what it means, by the same vocabulary as text
tag_choice     which tag gives a metric, when several could
samples        scalars -> one sample for each step
"""
