"""From files to tables of tracks.

`containers` chooses a reader by the file's ending: `text`, which needs a `dialect` and an `alignment`, or `sumo`, or a
library's. `columns` then finds which column is which.
"""
