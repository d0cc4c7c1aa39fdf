# @package _global_
# CogVideoX 2B and 5B. docs/buckets.md gives the sources of the figures.
defaults:
  - override /clipkiln_transform: buckets

recipe: cogvideox
sampling: {num_frames: 49, fps: 8, short: keep}
transform:
  # The model knows one aspect, so small videos get smaller sizes of it.
  sizes: [[480, 720], [416, 624], [352, 528], [208, 304]]
  stride: 16
  frame_stride: 8
  frames: [9, 17, 25, 33, 41, 49, "${sampling.num_frames}"]
text: {tokenizer: null, max_length: 226, pipeline: cogvideox}
read:
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]

_model:
  name: CogVideoX
  trainers:
    finetrainers: {lines: ["--model_name cogvideox"]}
