"""Turns CSV, JSON and spreadsheet files into rows, and rows into records."""
