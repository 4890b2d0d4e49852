"""Results and fits are plain data, which this package stores and reads back."""
