"""The families of components that a dynamic mixture can have. `base` says what a new one must supply."""
