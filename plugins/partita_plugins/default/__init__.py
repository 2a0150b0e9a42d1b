"""The default method: its candidate partitions, the objective `clarity`, and its choice of k."""
