"""A module for each format, named after it. See format.py for what one holds."""
