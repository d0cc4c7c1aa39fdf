# @package _global_
# LTX-2. docs/buckets.md gives the sources of the figures.
defaults:
  - override /clipkiln_transform: buckets

recipe: ltx2
sampling: {num_frames: 121, fps: 24, short: keep, slower: keep}
transform:
  # In multiples of 64, which SimpleTuner needs.
  sizes: [
    [704, 1280], [512, 896], [448, 832], [320, 576], [256, 448],  # 16:9
    [1280, 704], [896, 512], [832, 448], [576, 320], [448, 256],  # 9:16
    [768, 1152], [512, 768],  # 3:2
    [1152, 768], [768, 512],  # 2:3
    [768, 1024], [576, 768], [448, 576], [320, 448],  # 4:3
    [1024, 768], [768, 576], [576, 448], [448, 320],  # 3:4
    [896, 896], [704, 704], [448, 448], [320, 320],  # 1:1
    [576, 1408], [512, 1216], [320, 768], [256, 640],  # 2.39:1
  ]
  stride: 32
  frame_stride: 8
  frames: [25, 49, 73, 97, 121, "${sampling.num_frames}"]
text: {tokenizer: null, pipeline: unsupported}
audio: {store: true}
read:
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]

_model:
  name: LTX-2
  takes_rate: true
  trainers:
    ltx: {script: process_dataset.py, lines: ["# Add your --model-path and --text-encoder-path."]}
    ai-toolkit: {lines: ["model:", "  arch: ltx2"]}
    simpletuner:
      stride: 64
      rate: one
      lines: ["--model_family=ltxvideo2"]
    diffusion-pipe: {rate: 24, lines: ["[model]", 'type = "ltx2"']}
    diffsynth: {rate: one, lines: ["# Script: examples/ltx2/model_training/train.py"]}
