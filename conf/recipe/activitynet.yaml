# @package _global_
# Temporal localization: features pooled as MMAction2 pools ActivityNet's, with the segments.
defaults:
  - override /clipkiln_sampling: all
  - override /clipkiln_transform: none

recipe: activitynet
frames: null
text: {store: false}
features: {every: 16, length: 100, pool: mean, samples: 3}
