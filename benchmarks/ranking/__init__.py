"""How long it takes to rank, once a model is fitted."""
