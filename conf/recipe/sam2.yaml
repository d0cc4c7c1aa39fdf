# @package _global_
# SAM 2: video object segmentation, with the source's JPEGs kept as they are.
defaults:
  - override /clipkiln_sampling: objects
  - override /clipkiln_transform: none

recipe: sam2
mode: train
augment: false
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
  augment:
    "false": {_training_steps: []}
    "true":
      _training_steps:
        - {name: random_flip}
        - {name: RandomAffine, degrees: 25, shear: 20, interpolation: bilinear, fill: [123, 116, 103]}
        - {name: ColorJitter, brightness: 0.1, contrast: 0.03, saturation: 0.03}
        - {name: RandomGrayscale, p: 0.05}
        - {name: ColorJitter, brightness: 0.1, contrast: 0.05, saturation: 0.05}
  mode:
    train:
      read: {transform: "${_training_steps}"}
    valid|test:
      sampling: {name: all}
      split: {default: "${mode}"}
