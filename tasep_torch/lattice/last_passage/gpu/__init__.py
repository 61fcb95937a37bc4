"""The last-passage recursion in Triton."""
