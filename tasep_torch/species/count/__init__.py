"""How many species there are."""
