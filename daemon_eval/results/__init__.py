"""What a run or a fit finds, as plain data, and the folder that it is stored in."""
