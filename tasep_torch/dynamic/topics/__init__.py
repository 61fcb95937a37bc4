"""Topics as components. `family` is the place to start."""
