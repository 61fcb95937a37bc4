"""The families of components that a dynamic mixture can have."""
