"""Whether a centre may trust what it hears: each meter, and the model of them all."""
