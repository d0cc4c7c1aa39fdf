"""Turns the rows of a table into records, and advises on the columns that are left unused."""
