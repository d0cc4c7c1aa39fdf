recipe: sam2
input: vos
sampling: {num_frames: 2}
