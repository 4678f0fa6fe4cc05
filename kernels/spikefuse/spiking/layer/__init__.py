"""A layer of LIF neurons for networks that are trained by gradient descent."""
