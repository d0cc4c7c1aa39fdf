"""The layout that the trainers' formats share: files for each clip, and an index of them."""
