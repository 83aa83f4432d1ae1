"""The public functions and `Fit`: they check arguments, and call the layers below."""
