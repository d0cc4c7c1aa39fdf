# @package _global_
# HunyuanVideo. docs/buckets.md gives the sources of the figures.
defaults:
  - override /clipkiln_transform: buckets

recipe: hunyuan_video
sampling: {num_frames: 129, fps: 24, short: keep}
transform:
  sizes: [
    [720, 1280], [544, 960], [480, 848], [352, 640], [240, 416],  # 16:9
    [1280, 720], [960, 544], [848, 480], [640, 352], [416, 240],  # 9:16
    [832, 1104], [624, 832], [480, 640], [352, 480], [240, 320],  # 4:3
    [1104, 832], [832, 624], [640, 480], [480, 352], [320, 240],  # 3:4
    [960, 960], [720, 720], [480, 480], [352, 352], [240, 240],  # 1:1
    [608, 1472], [528, 1264], [352, 832], [256, 608],  # 2.39:1
  ]
  stride: 16
  frame_stride: 4
  frames: [17, 33, 65, 97, 129, "${sampling.num_frames}"]
text: {tokenizer: null, max_length: 256, pipeline: hunyuan_video}
read:
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]

_model:
  name: HunyuanVideo
  trainers:
    musubi:
      lines: ["# Scripts: cache_latents.py, cache_text_encoder_outputs.py, hv_train_network.py"]
    diffusion-pipe: {rate: 24, lines: ["[model]", 'type = "hunyuan-video"']}
    finetrainers: {lines: ["--model_name hunyuan_video"]}
