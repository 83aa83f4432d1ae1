"""The kinds of structure: a factor model, and a table of parameters.

`structure` says what each kind must do, and `kinds` is the one place that chooses among them.
"""
