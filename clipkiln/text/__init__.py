"""Caption cleaning and tokenizing."""
