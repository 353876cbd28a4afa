"""`perdure dev` and `perdure demo`: a lab that is set up for controllers, with the operator in it."""
