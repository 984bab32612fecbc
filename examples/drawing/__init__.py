"""The pictures that examples/pictures.py draws. Each runs in a folder of the sample files."""
