"""How work is run: compiling, LiteRT, strategies, processes and seeds."""
