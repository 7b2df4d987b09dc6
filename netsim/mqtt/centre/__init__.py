"""The centre's side: accepting symbols, journalling them and deciding."""
