site_name: clipkiln
use_directory_urls: false
hooks: [.ci/site_hooks.py]
theme:
  name: readthedocs
  highlightjs: false  # the theme would load it from another site
extra_css: [site.css]
markdown_extensions:
  - codehilite: {noclasses: true, guess_lang: false}
  - toc: {permalink: true}
validation:
  absolute_links: warn
  anchors: warn
  unrecognized_links: warn

# A page that is not listed here goes under "More".
nav:
  - index.md
  - Tutorials: [tutorials/footage.md, tutorials/training-loop.md]
  - Set up a build: [configuration.md, command-line.md, plan-and-report.md]
  - Read your input: [manifests.md, archives.md, video.md, sound-and-pairs.md]
  - Shape clips: [sampling.md, scenes.md, transforms.md, buckets.md]
  - Choose clips:
      [curating.md, clips.md, scores.md, likeness.md, filters.md, splits.md, edits.md, review.md]
  - Caption and precompute: [captions.md, speech.md, models.md, features.md]
  - Keep a dataset fresh: [refreshing.md, scheduling.md]
  - Train: [export.md, reading.md, trainers.md, subsets.md, evaluation.md, other-readers.md]
  - Match a published pipeline:
      - originals.md
      - recipes/open_sora_plan.md
      - recipes/kinetics.md
      - recipes/sam2.md
      - recipes/activitynet.md
  - Scale out: [devices.md, ray.md, object-storage.md, performance.md]
  - Extend: [extending.md, CONTRIBUTING.md, architecture.md]
  - Reference:
      - reference/keys.md
      - reference/recipes.md
      - reference/commands.md
      - reference/python.md
      - format.md
      - CHANGELOG.md
