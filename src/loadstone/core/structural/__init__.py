"""A structural model as a table of parameters: how it is written, completed and scaled.

`syntax` reads lavaan's text, `defaults` adds what lavaan's `sem()` would, and the result is a
`table.ParameterTable`. `scaling` gives it the units of a data set. Both sides read that table, and
each builds its own matrices from it.
"""
