"""What a run works with: the loaded plugins, the stored batches, the context and Ray."""
