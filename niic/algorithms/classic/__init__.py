"""Nii-C's algorithm. docs/from-nii-c.md explains it."""
