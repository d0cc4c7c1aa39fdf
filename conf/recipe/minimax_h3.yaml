# @package _global_
# MiniMax H3. docs/buckets.md gives the sources of the figures.
defaults:
  - override /clipkiln_transform: buckets

recipe: minimax_h3
sampling: {num_frames: 124, fps: 24, short: keep}
transform:
  sizes: [
    [768, 1344], [704, 1280], [480, 832], [352, 640], [224, 416],  # 16:9
    [1344, 768], [1280, 704], [832, 480], [640, 352], [416, 224],  # 9:16
    [768, 1024], [704, 928], [480, 640], [352, 480], [224, 288],  # 4:3
    [1024, 768], [928, 704], [640, 480], [480, 352], [288, 224],  # 3:4
    [768, 768], [704, 704], [480, 480], [352, 352], [224, 224],  # 1:1
    [640, 1536], [512, 1216], [352, 832], [256, 608],  # 2.39:1
  ]
  stride: 32
  frame_stride: 17
  frame_offset: 5
  frames: [22, 39, 73, 107, 124, "${sampling.num_frames}"]
text: {tokenizer: null, pipeline: unsupported}
audio: {store: true, rate: 32000, channels: 2}
read:
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]

_model:
  name: MiniMax H3
  trainers:
    ai-toolkit: {lines: ["model:", "  arch: minimax_h3"]}
    simpletuner:
      lines: ["--model_family=minimaxh3"]
    diffusion-pipe: {rate: 24, frame_offset: 0, lines: ["[model]", 'type = "minimax_h3"']}
    diffsynth: {rate: 24, lines: ["# Script: examples/minimax_h3/model_training/train.py"]}
