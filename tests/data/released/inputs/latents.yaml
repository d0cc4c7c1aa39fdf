input: clips.csv
frames: null
sampling: {num_frames: 2}
text: {tokenizer: null}
latents: {files: latents}
