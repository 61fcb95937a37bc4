"""Growth rates of variants, from a surveillance table as it comes.

`fit` is the call. `columns` finds which column is which, `cells` reads their values, and `table` adds up the counts.
"""
