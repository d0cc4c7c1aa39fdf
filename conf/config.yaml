# The root of the composition. Defaults and types are in schema.py; the sampling, transform and
# runner groups come from their classes (see groups.py), so that each is declared once.
defaults:
  - clipkiln_sampling: window
  - clipkiln_transform: cover
  - clipkiln_runner: local
  - recipe: t2v
  - curate: null
  - _self_
