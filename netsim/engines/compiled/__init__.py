"""The compiled engine: the same trials as SimPy's, on the quickest schedule that suits them."""
