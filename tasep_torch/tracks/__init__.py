"""From users' trajectories to species."""
