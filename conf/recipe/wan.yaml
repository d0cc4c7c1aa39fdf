# @package _global_
# Wan 2.1. docs/buckets.md gives the sources of the figures.
defaults:
  - override /clipkiln_transform: buckets

recipe: wan
sampling: {num_frames: 81, fps: 16, short: keep}
transform:
  sizes: [[480, 832], [832, 480], [720, 1280], [1280, 720]]
  stride: 16
  frame_stride: 4
  frames: [17, 33, 49, 65, 81, "${sampling.num_frames}"]
text: {tokenizer: null, max_length: 512, pipeline: wan}
read:
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
