# @package _global_
# Text to video: one captioned clip a record, read as (T,C,H,W) floats from -1 to 1.
recipe: t2v
read:
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
