"""The priors that users write, and the arrays that compiled code reads."""
