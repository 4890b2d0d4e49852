"""`tune`: the targets trained into the weights, on TRL."""
