"""What is done to one source, in a subprocess that may crash or hang."""
