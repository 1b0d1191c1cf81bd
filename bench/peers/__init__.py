"""Hand-written, tuned implementations of the jobs. Each module is a program that prints its counts."""
