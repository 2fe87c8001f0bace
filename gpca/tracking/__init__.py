"""How `DynamicGPCA` follows subspaces, and notices new ones."""
