"""From a posterior density to its modes and draws."""
