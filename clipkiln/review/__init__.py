"""A page on loopback for looking at clips, dropping them and changing their captions."""
