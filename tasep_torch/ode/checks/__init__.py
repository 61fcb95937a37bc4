"""How a fit checks itself. A check gives *findings*: sentences that name the place, the evidence and the remedy."""
