"""Reads a source's sound, cuts it to a clip's frames, and stores it as FLAC."""
