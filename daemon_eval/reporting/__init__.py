"""This package turns results into tables, charts and exported files."""
