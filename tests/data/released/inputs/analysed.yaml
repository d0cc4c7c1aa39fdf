input: mixed.csv
frames: jpg
sampling: {name: scenes, num_frames: 4}
transform: [remove_borders, {name: center_crop_resize, size: 16}]
filter: {brightness: {min: 35}, duplicates: similar}
text: {tokenizer: null}
max_failed: 0.5
