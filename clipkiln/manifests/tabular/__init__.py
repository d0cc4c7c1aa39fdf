"""Opens CSV, JSON and spreadsheet files as rows, and reads their cells."""
