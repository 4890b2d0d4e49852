"""Files and datasets to examples, and the split between fitting and evaluation."""
