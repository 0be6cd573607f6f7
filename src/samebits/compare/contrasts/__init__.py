"""The parts of `compare/contrast.py`: how numbers, columns and tables differ."""
