# @package _global_
# LTX-Video. docs/buckets.md gives the sources of the figures.
defaults:
  - override /clipkiln_transform: buckets

recipe: ltx_video
sampling: {num_frames: 121, fps: 30, short: keep, slower: keep}
transform:
  size: [704, 1216]
  aspects: [0.579, 0.75, 1.0, 1.333, 1.727]
  stride: 32
  frame_stride: 8
  frames: [25, 49, 73, 97, 121, "${sampling.num_frames}"]
text: {tokenizer: null, max_length: 128, pipeline: ltx_video}
read:
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
