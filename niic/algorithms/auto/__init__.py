"""The self-tuning algorithm. docs/method.md explains it."""
