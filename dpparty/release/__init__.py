"""The published folder: its files and signatures, and what an analyst does with it."""
