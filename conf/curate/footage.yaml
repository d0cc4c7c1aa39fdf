# @package _global_
# Raw footage: one shot a clip, with no bars, overlays, graphics, freezes, black or repeats.
defaults:
  - override /clipkiln_sampling: scenes

curate: footage
before_transform: [remove_borders, remove_overlays]
filter:
  scores:
    brightness: {min: 8}
    graphic: {max: 0.55}
    frozen: {max: 0.75}
  duplicates: clips
