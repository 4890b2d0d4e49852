"""The hooks and the contracts: all that a plugin implements, and all that it may ask for."""
