"""The parts of bench.py. Data libraries run in other processes, so the driver stays small beside what it measures."""
