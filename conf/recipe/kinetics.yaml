# @package _global_
# The PaddlePaddle Kinetics reader: TSN segments for action recognition.
defaults:
  - override /clipkiln_sampling: segments
  - override /clipkiln_transform: compose

recipe: kinetics
mode: train
augment: false
frames: jpg
text: {store: false}
sampling: {num_segments: 8, segment_length: 1, mp4_offset: true}
transform: {short_size: 256, size: 224, scale_4x3: true, crop: center_crop, steps: []}
read:
  layout: tsn
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  options:
    mode: ${mode}
    segment_length: ${sampling.segment_length}

when:
  augment:
    "false":
      _training_steps:
        - {name: multi_scale_crop, size: "${transform.short_size}"}
        - {name: random_crop, size: "${transform.size}"}
        - {name: random_flip}
    "true":
      _training_steps:
        - {name: multi_scale_crop, size: "${transform.short_size}"}
        - {name: random_crop, size: "${transform.size}"}
        - {name: random_flip}
        - {name: RandAugment, num_ops: 4, magnitude: 7, interpolation: bilinear}
  mode:
    train:
      frames: mp4
      sampling: {start: random}
      sample_on_read: true
      transform:
        steps:
          - {name: group_scale, size: "${transform.short_size}", scale_4x3: "${transform.scale_4x3}"}
      read: {transform: "${_training_steps}"}
    valid|test|infer:
      split: {default: "${mode}"}
      sampling: {start: center, short: loop}
      transform:
        steps:
          - {name: group_scale, size: "${transform.short_size}", scale_4x3: "${transform.scale_4x3}"}
          - {name: "${transform.crop}", size: "${transform.size}"}
  frames:
    # FFmpeg's scaler is near Pillow's, but only the torch engine matches it exactly.
    png|npy: {engine: torch}
    else: {}
