input: clips.csv
frames: png
engine: torch
sampling: {num_frames: 2}
transform: {size: 8}
text: {encoder: bert, max_length: 8}
latents: {model: vae}
features: {model: {_target_: pinned_steps.colour_model}, size: 8, every: 1, length: 2}
