"""Statistics, with no I/O. The live and the offline audit share them."""
