"""Fields, ndarrays and the layout trees that hold them."""
