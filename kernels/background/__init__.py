"""The state of a background model, and the rules that both back ends compile into kernels."""
