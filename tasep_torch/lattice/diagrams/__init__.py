"""Space-time diagrams: tables with a row for each step and a column for each cell, which show where particles were."""
