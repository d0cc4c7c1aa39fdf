"""The Loader: its steps, its place in them, and the workers that read them."""
