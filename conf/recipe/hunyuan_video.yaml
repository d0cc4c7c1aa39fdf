# @package _global_
# HunyuanVideo. docs/buckets.md gives the sources of the figures.
defaults:
  - override /clipkiln_transform: buckets

recipe: hunyuan_video
sampling: {num_frames: 129, fps: 24, short: keep}
transform:
  sizes:
    [[544, 960], [960, 544], [624, 832], [832, 624], [720, 720],
     [720, 1280], [1280, 720], [832, 1104], [1104, 832], [960, 960]]
  stride: 16
  frame_stride: 4
  frames: [17, 33, 65, 97, 129, "${sampling.num_frames}"]
text: {tokenizer: null, max_length: 256, pipeline: hunyuan_video}
read:
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
