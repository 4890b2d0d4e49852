"""Running a study, storing it, and its statistics."""
