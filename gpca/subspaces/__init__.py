"""How `GPCA` finds subspaces: polynomials, a mixture on a sample, and passes over all points."""
