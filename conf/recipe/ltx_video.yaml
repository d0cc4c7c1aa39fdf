# @package _global_
# LTX-Video. docs/buckets.md gives the sources of the figures.
defaults:
  - override /clipkiln_transform: buckets

recipe: ltx_video
sampling: {num_frames: 121, fps: 30, short: keep, slower: keep}
transform:
  size: [704, 1216]
  aspects: [0.579, 0.75, 1.0, 1.333, 1.727, 2.39]
  scales: [1.0, 0.75, 0.5, 0.4, 0.28]
  stride: 32
  frame_stride: 8
  frames: [25, 49, 73, 97, 121, "${sampling.num_frames}"]
text: {tokenizer: null, max_length: 256, pipeline: ltx_video}
read:
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]

_model:
  name: LTX-Video
  takes_rate: true
  trainers:
    ltx: {script: preprocess_dataset.py}
    simpletuner:
      stride: 64
      rate: one
      lines: ["--model_family=ltxvideo"]
    diffusion-pipe: {rate: 25, lines: ["[model]", 'type = "ltx-video"']}
    finetrainers: {lines: ["--model_name ltx_video"]}
