"""The command `tune`, which uses TRL to train the targets into a model's weights."""
