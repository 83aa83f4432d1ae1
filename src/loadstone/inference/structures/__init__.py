"""The kinds of structure, `factors` and `paths`; and the ways of fitting either.

`structure` says what every one must do. `likelihood` and `weighted` each add a search for the
optimum, with its standard errors and its test. `kinds` is the one place that chooses.
"""
