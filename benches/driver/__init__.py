"""The parts of bench.py. None imports a data library, so the driver stays small beside what it measures."""
