"""How well a build reads and judges labelled logs. README.md in this folder gives the labels and the measures."""
