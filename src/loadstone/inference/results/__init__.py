"""The kinds of result: draws from a posterior, and an estimate with its covariance.

`result` says what each kind must do, and `kinds` is the one place that chooses among them.
"""
