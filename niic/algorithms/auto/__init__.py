"""The self-tuning algorithm. docs/method.md explains it, and method.py is the place to start reading."""
