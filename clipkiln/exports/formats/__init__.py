"""A module for each format, named after it. clips/format.py says what one holds."""
