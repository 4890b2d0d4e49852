"""The settings, the pipeline, and the functions behind the commands. Start at `pipeline.py`."""
