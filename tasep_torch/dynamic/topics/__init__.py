"""Topics as components. `family` has the model, `inference` the stages of its fit, and `following` its sampler."""
