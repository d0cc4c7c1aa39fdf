input: alpha.csv
frames: npy
sampling: {num_frames: 2}
transform: {size: 8}
text: {tokenizer: null}
