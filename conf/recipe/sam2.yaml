# @package _global_
# SAM 2: video object segmentation, with the source's JPEGs kept as they are.
defaults:
  - override /clipkiln_sampling: objects
  - override /clipkiln_transform: none

recipe: sam2
mode: train
always_target: true
late_objects: false
dict_key: all

format: sam2
frames: jpg
text: {store: false}
masks: {store: true}
read:
  layout: vos
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  options:
    sampling: ${sampling}
    always_target: ${always_target}
    late_objects: ${late_objects}
    dict_key: ${dict_key}

when:
  mode:
    train: {}
    valid|test:
      sampling: {name: all}
      split: {default: "${mode}"}
