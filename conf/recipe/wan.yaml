# @package _global_
# Wan 2.1, and Wan 2.2's A14B models. docs/buckets.md gives the sources of the figures.
defaults:
  - override /clipkiln_transform: buckets

recipe: wan
sampling: {num_frames: 81, fps: 16, short: keep}
transform:
  sizes: [
    [720, 1280], [480, 832], [352, 640], [240, 416],  # 16:9
    [1280, 720], [832, 480], [640, 352], [416, 240],  # 9:16
    [832, 1088], [544, 736], [480, 640], [352, 480], [240, 320],  # 4:3
    [1088, 832], [736, 544], [640, 480], [480, 352], [320, 240],  # 3:4
    [960, 960], [640, 640], [480, 480], [352, 352], [240, 240],  # 1:1
    [608, 1472], [528, 1264], [352, 832], [256, 608],  # 2.39:1
  ]
  stride: 16
  frame_stride: 4
  frames: [17, 33, 49, 65, 81, "${sampling.num_frames}"]
text: {tokenizer: null, max_length: 512, pipeline: wan}
read:
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]

_model:
  name: Wan 2.1 and 2.2 A14B
  trainers:
    musubi:
      lines: ["# Scripts: wan_cache_latents.py, wan_cache_text_encoder_outputs.py, wan_train_network.py"]
    ai-toolkit: {lines: ["model:", "  arch: wan21  # or wan22_14b"]}
    simpletuner:
      stride: 32
      frame_stride: 8
      lines: ["--model_family=wan"]
    diffusion-pipe: {rate: 16, lines: ["[model]", 'type = "wan"']}
    diffsynth: {lines: ["# Script: examples/wanvideo/model_training/train.py"]}
    finetrainers: {lines: ["--model_name wan"]}
