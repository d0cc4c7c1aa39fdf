# @package _global_
# HunyuanVideo 1.5. docs/buckets.md gives the sources of the figures.
defaults:
  - override /clipkiln_transform: buckets

recipe: hunyuan_video15
sampling: {num_frames: 121, fps: 24, short: keep}
transform:
  sizes: [
    [720, 1280], [480, 848], [352, 640], [240, 416],  # 16:9
    [1280, 720], [848, 480], [640, 352], [416, 240],  # 9:16
    [832, 1104], [544, 736], [480, 640], [352, 480], [240, 320],  # 4:3
    [1104, 832], [736, 544], [640, 480], [480, 352], [320, 240],  # 3:4
    [960, 960], [640, 640], [480, 480], [352, 352], [240, 240],  # 1:1
    [608, 1472], [528, 1264], [352, 832], [256, 608],  # 2.39:1
  ]
  stride: 16
  frame_stride: 4
  frames: [17, 33, 49, 81, 121, "${sampling.num_frames}"]
text: {tokenizer: null, pipeline: unsupported}
read:
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]

_model:
  name: HunyuanVideo 1.5
  trainers:
    musubi:
      lines: ["# Scripts: hv_1_5_cache_latents.py, hv_1_5_cache_text_encoder_outputs.py, hv_1_5_train_network.py"]
    simpletuner:
      stride: 32
      lines: ["--model_family=hunyuanvideo"]
    diffusion-pipe: {rate: 24, lines: ["[model]", 'type = "hunyuan_video_15"']}
