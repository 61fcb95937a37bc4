"""Where the sampler of a dynamic mixture starts: the components, the state of each, and the modes of the ODE."""
