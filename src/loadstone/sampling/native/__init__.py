"""A quick compiler of log-densities. It only saves time: PyTensor's evaluation is the truth."""
