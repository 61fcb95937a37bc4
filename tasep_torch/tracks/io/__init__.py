"""From a file to columns of numbers, in two stages. `tracks.checks` is the third.

1. `containers` opens a file as a `table.Table`. Text needs a `dialect` and an `alignment`, and SUMO's XML has `sumo`.
2. `roles` says what each name could mean, and `columns` chooses among them. `wide` stacks a column for each vehicle.
   `cells` reads the values, with `numbers` and `clocks`.
"""
