input: clips.csv
sampling: {_target_: pinned_steps.Ending, num_frames: 3}
transform: [{_target_: pinned_steps.TopHalf}, flip, {name: resize, size: 16}]
fields: [{_target_: pinned_steps.Count}, {_target_: pinned_steps.Words}]
text: {tokenizer: bytes, max_length: 8, embeddings: embeddings}
features: {streams: [streams], length: 2}
