# @package _global_
# Wan 2.2 TI2V-5B. docs/buckets.md gives the sources of the figures.
defaults:
  - override /clipkiln_transform: buckets

recipe: wan22_5b
sampling: {num_frames: 121, fps: 24, short: keep}
transform:
  # In multiples of 64, which SimpleTuner needs.
  sizes: [
    [704, 1280], [512, 896], [448, 832], [320, 576], [256, 448],  # 16:9
    [1280, 704], [896, 512], [832, 448], [576, 320], [448, 256],  # 9:16
    [768, 1024], [576, 768], [448, 576], [320, 448],  # 4:3
    [1024, 768], [768, 576], [576, 448], [448, 320],  # 3:4
    [896, 896], [704, 704], [448, 448], [320, 320],  # 1:1
    [576, 1408], [512, 1216], [320, 768], [256, 640],  # 2.39:1
  ]
  stride: 32
  frame_stride: 4
  frames: [17, 33, 49, 81, 121, "${sampling.num_frames}"]
text: {tokenizer: null, max_length: 512, pipeline: wan}
read:
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]

_model:
  name: Wan 2.2 5B
  trainers:
    ai-toolkit: {lines: ["model:", "  arch: wan22_5b"]}
    simpletuner:
      stride: 64
      frame_stride: 8
      lines: ["--model_family=wan --model_flavour=ti2v-5b-2.2"]
    diffusion-pipe: {rate: 24, lines: ["[model]", 'type = "wan"']}
    diffsynth: {lines: ["# Script: examples/wanvideo/model_training/train.py"]}
