"""Topics as components. `family` has the model, and `inference` the stages of its fit."""
