"""The driver's side of a batch: handing its sources to workers, and storing the results."""
