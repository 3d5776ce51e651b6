"""`exec`, `attach` and `portforward`: a client joined to a stream that a node serves."""
